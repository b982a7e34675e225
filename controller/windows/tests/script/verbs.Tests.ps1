$CommitSeconds = 0
$WatchSeconds = 0

It 'stages on a free host, and not on one that has a node' {
    Write-File 'C:\call\state.json' (ConvertTo-Json -InputObject (New-State) -Depth 9)
    Write-File 'C:\call\live.json' '{"digest": "d"}'
    Assert-Error { Invoke-Stage (New-Request @{ folders = @('C:\call') }) 'C:\call' 'script' } '*has the folder C:\call.' HostInUse
    Invoke-Stage (New-Request) 'C:\call' 'script'
    Assert-Equal @('r1', 'd', 0) @((Read-Record).staged, (Read-Record).live, (Read-Record).serial)
}

It 'does not quote a damaged state, which may hold a password' {
    Write-File 'C:\call\state.json' '{"hunter2": "hunter2'
    Assert-Error { Invoke-Stage (New-Request) 'C:\call' 'script' } "state.json is damaged. Check the host's disk."
}

It 'begins a trial once, and only of a staged revision' {
    New-TakenHost
    Assert-Error { Invoke-Apply (New-Request) 'script' } 'That revision is not staged.'
    Set-Record @{ staged = 'r1' }
    Invoke-Apply (New-Request @{ chore = 'Patch'; bootstrap = 'token' }) 'script'
    Invoke-Apply (New-Request) 'script'
    Assert-Equal @(1, 'Patch', 'token') @((Read-Record).serial, (Read-Record).trial.chore, (Read-Text $BootstrapKubeconfigPath))
}

It 'stops a run of an older script before a new trial' {
    New-TakenHost @{ staged = 'r1' }
    $Fake.Tasks = @($TaskName)
    Invoke-Apply (New-Request) 'newer'
    Assert-Call 'Stop-ScheduledTask*', 'Start-ScheduledTask*'
}

It 'voids an apply that arrives after its revert' {
    New-TakenHost @{ staged = 'r1' }
    Invoke-Revert (New-Request @{ serial = 2 })
    Invoke-Apply (New-Request @{ serial = 2 }) 'script'
    Assert-Equal @($null, 'Reverted') @((Read-Record).trial, (Read-Record).failure.cause)
    Assert-Error { Invoke-Apply (New-Request) 'script' } 'The host is at change 2, past 1.'
}

It 'commits only a settled trial whose services run' {
    New-HostOnTrial
    $null = New-State
    Set-Record @{ committed = @{ revision = 'r0' } }
    Assert-AtRest { Invoke-Commit (New-Request) }
    Set-Record @{ settled = $true }
    Invoke-Commit (New-Request)
    Assert-Equal @('r0', 'starting kubelet') @((Read-Record).committed.revision, (Read-Record).activity)
    $null = Invoke-SeveralPass 2
    Invoke-Commit (New-Request)
    Assert-Equal @('r1', 'r0', $null) @((Read-Record).committed.revision, (Read-Record).previous, (Read-Record).trial)
}

It 'takes no change once cleaning has begun' {
    New-TakenHost @{ staged = 'r1' }
    Assert-Error { Invoke-Remove 'other' 'script' } '*' HostInUse
    Invoke-Remove 'me' 'script'
    Assert-Error { Invoke-Apply (New-Request) 'script' } 'The host is being cleaned.'
}
