# These run whole passes, since a trial's steps hand over to each other through the record.
It 'restarts once for a feature, waits for servicing, and then starts the services' {
    New-HostOnTrial
    $null = New-State @{ features = @('Containers') }
    Assert-Equal @('restarting', 'restarting') (Invoke-SeveralPass 2)
    $Fake.Boot, $Fake.IsServicing = $Fake.Boot.AddHours(1), $true
    Assert-Equal 'waiting for Windows to finish starting' (Invoke-SeveralPass 1)
    $Fake.IsServicing, $Fake.Features.Containers = $false, 'Installed'
    Assert-Equal @('starting kubelet', 'done') (Invoke-SeveralPass 2)
    Assert-Equal @(1, $true) @((Read-Record).trial.reboots, (Read-Record).settled)
    Assert-Logged 'Installing the feature Containers.*Restart 1 of*The host has restarted.*Switching to revision r1.*has settled.'
}

It 'restarts once for the operation Reboot' {
    New-HostOnTrial @{ chore = 'Reboot' }
    Assert-Equal (New-RestartNeeded 'the pool') (Invoke-Operation (Read-Record))
    Add-Restart @{} 'the pool'
    Assert-Equal (New-NoRestartNeeded) (Invoke-Operation (Read-Record))
}

It 'ends at its deadline, which a restart extends' {
    New-HostOnTrial @{ seconds = -5 }
    $restarting = @{ deadline = (Get-Epoch) - 5; restartingFrom = Get-BootTime }
    Assert-Equal $false (Test-Overdue $restarting)
    $restarting.deadline -= $ServicingMinutes * 60
    Assert-Equal $true (Test-Overdue $restarting)
    Assert-Equal 'switching back' (Invoke-SeveralPass 1)
    Assert-Equal @('TimedOut', $null) @((Read-Record).failure.cause, (Read-Record).trial)
}

It 'lets a spare end its own trial without starting the kubelet' {
    New-HostOnTrial @{ chore = 'Warm' }
    $null = New-State
    Assert-Equal @('done', $null) @((Invoke-SeveralPass 1), (Read-Record).trial)
    Assert-Call 'Write-VolumeCache*'
}
