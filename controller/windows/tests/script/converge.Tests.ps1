# The task runs every two minutes, so a pass at rest must cost nothing.
It 'writes nothing on a node at rest' {
    New-TakenHost @{ serial = 1; committed = @{ revision = 'r1' } }
    $null = New-State @{ firewall = @(@{ name = 'rule' }); environment = @('A=b') }
    Invoke-Converge
    Assert-Equal 'Running' $Fake.Services.kubelet.State
    Assert-AtRest { Invoke-Converge }
}

It 'leaves a readable log, and no service or secret, after a failed first join' {
    New-HostOnTrial
    $null = New-State
    Save-JoinSecret @{ bootstrap = 'token' }
    function Start-Service { Write-File 'C:\var\log\kubelet\kubelet.log' 'panic' }
    function Wait-Record { }
    Invoke-Converge
    Assert-Equal @('Failed', $true, 0) @((Read-Record).failure.cause, (Read-Record).settled, $Fake.Services.Count)
    Assert-Exist -Absent $BootstrapKubeconfigPath
    Assert-Logged 'Starting the service kubelet.*The trial has ended (Failed): The service kubelet does not stay running: panic*Deleting the service kubelet.'
}

It 'retries an error without a reason, and logs it and a wait only once' {
    New-HostOnTrial
    function Sync-Trial { throw 'Busy.' }
    Assert-Equal 'retrying after an error: Busy.' (Invoke-SeveralPass 1)
    Assert-AtRest { Invoke-SeveralPass 2 }
    function Sync-Trial { New-Waiting 'waiting' }
    Assert-Equal 'waiting' (Invoke-SeveralPass 1)
    Assert-AtRest { Invoke-SeveralPass 2 }
}

It 'pauses longer only while it gets no further' {
    function Wait-Record($Seconds) { $Seconds }
    $ownRun = New-Run $null
    Assert-Equal @(0.25, 0.375, 0.25, 0.375) @('a', 'a', 'b', 'a' | ForEach-Object { Wait-NextPass $ownRun $_ })
    Assert-Equal 5 ([int]@(1..20 | ForEach-Object { Wait-NextPass $ownRun 'a' })[-1])
}
