$Program = 'C:\winpool\bin\a\flanneld.exe'
$Sample = @{ command = "C:\winpool\bin\a\runner.exe $Program --iface=a"; process = @{ program = $Program; environment = @('NODE_NAME=win') } }

It 'counts a daemon as running once its log runner is' {
    Assert-Equal $false (Test-DaemonRunning $Sample)
    $Fake.Processes = @(@{ ExecutablePath = 'C:\winpool\bin\a\runner.exe'; CommandLine = $Sample.command })
    Assert-Equal $true (Test-DaemonRunning $Sample)
}

It 'starts a daemon with its own variables' {
    function Start-Process($FilePath, $ArgumentList) { Add-Call $FilePath $ArgumentList, $env:NODE_NAME }
    Start-Daemon $Sample @()
    Assert-Call "$($Sample.command) win"
}

It 'stops the daemons that the state lacks' {
    New-TakenHost
    $null = New-State @{ services = @($Sample) }
    $Fake.Processes = @(@{ ProcessId = 5; ExecutablePath = $Program })
    Assert-AtRest { Stop-Daemon -Except $Program }
    Stop-Daemon -Except @()
    Assert-Call 'Stop-Process -Id 5 *'
}
