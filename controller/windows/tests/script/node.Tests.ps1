# A snapshot without a trial is that of a committed node.
It 'starts services in order, up to one that must wait' {
    New-TakenHost
    $sample = New-State @{ services = @{ name = 'a'; files = @() }, @{ name = 'b'; awaits = @{ path = 'C:\none'; what = 'a file' } } }
    Assert-Equal (New-Waiting 'waiting for a file') (Sync-Node (Read-Record) $sample (New-Run $null))
    Assert-Call 'New-Service a', 'sc.exe failure a *', 'Start-Service a'
}

It 'starts nothing while the host lacks its address' {
    New-TakenHost
    Assert-Like 'waiting for its address*' (Sync-Node (Read-Record) (New-State @{ address = '192.0.2.99' }) (New-Run $null)).Activity
    Assert-Call @()
}

It 'starts the services of a committed node despite damaged settings, but not those of a trial' {
    New-HostOnTrial
    Set-Record @{ live = 'digest' }
    Write-Text $LivePath '{'
    Assert-Error { Sync-Node (Read-Record) (New-State) (New-Run $null) } '*is damaged*'
    Assert-Call @()
    Set-Record @{ trial = $null }
    Assert-Error { Sync-Node (Read-Record) (New-State) (New-Run $null) } '*is damaged*'
    Assert-Equal 'Running' $Fake.Services.kubelet.State
}

It 'removes the network of another state after a failed trial' {
    New-TakenHost @{ failure = @{ cause = 'Failed' } }
    $Fake.Services.hns, $Fake.Networks = @{ State = 'Running' }, @(@{ Name = 'ours' }, @{ Name = 'other' })
    $null = New-State @{ network = @{ owned = 'ours', 'other' } } 'r2'
    Initialize-Node (Read-Record) (New-State @{ network = @{ owned = @('ours') } })
    Assert-Call 'Remove-HnsNetwork other'
}
