# The fake host has a static address.
It 'leaves Server 2022 alone' {
    New-TakenHost
    Assert-AtRest { Disable-DevicelessNic '192.0.2.11' }
}

It 'asks for a restart, and later restores the value that it found' {
    New-TakenHost
    $Fake.Build = '26100'
    $Fake.Registry[$HnsKey] = @{ DeviceLessNicDisabled = 0 }
    Disable-DevicelessNic '192.0.2.11'
    Assert-Equal $true (Test-RestartRequested)
    Restore-DevicelessNic
    Assert-Call 'reg.exe add * /d 1 /f', 'reg.exe add * /d 0 /f'
}

It 'removes a value that was not there, and restarts no node that has run' {
    New-TakenHost @{ committed = @{ revision = 'r1' } }
    $Fake.Build = '17763'
    Disable-DevicelessNic '192.0.2.11'
    Assert-Equal $false (Test-RestartRequested)
    $Fake.Registry[$HnsKey] = @{ DeviceLessNicDisabled = 1 }
    Restore-DevicelessNic
    Assert-Call 'reg.exe add*', 'Remove-ItemProperty *DeviceLessNicDisabled'
}
