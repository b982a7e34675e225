# Only the folders of Windows are there before the join.
It 'leaves nothing of a node, nor of either log' {
    New-HostOnTrial
    $null = New-State @{ firewall = @(@{ name = 'rule' }) }
    Register-Task
    $null = Invoke-SeveralPass 2
    Invoke-Commit (New-Request)
    Invoke-Converge
    Assert-Exist $ServedLogPath
    Set-Record @{ removing = $true }
    Invoke-Converge
    Assert-Equal @('Windows', 0, 0, 0) @((Get-Entry 'C:\').Name, $Fake.Services.Count, $Fake.Rules.Count, $Fake.Tasks.Count)
}

It 'touches nothing outside the root folder of a host that was only staged' {
    New-TakenHost
    $null = New-State
    Write-File 'C:\var\log\kubelet\theirs' ''
    Remove-Install (Read-Record)
    Assert-Exist 'C:\var\log\kubelet\theirs' -Absent $Root
    Assert-Call @()
}

It 'keeps the record and the log while a step fails' {
    New-TakenHost @{ serial = 1; removing = $true }
    function Sync-Firewall { throw 'The firewall is busy.' }
    Assert-Like 'retrying after an error*' (Invoke-SeveralPass 1)
    Assert-Logged 'The firewall is busy.'
}
