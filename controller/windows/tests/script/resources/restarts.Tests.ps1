# The fake host booted a minute ago.
It 'forgets a request at the next boot' {
    New-TakenHost
    Request-Restart
    Assert-Equal $true (Test-RestartRequested)
    $Fake.Boot = $Fake.Boot.AddSeconds(1)
    Assert-Equal $false (Test-RestartRequested)
}

It 'allows three restarts, and one more for each script of the trial' {
    New-HostOnTrial
    $sample = @{ scripts = @{ phase = 'AfterServices' }, @{ phase = 'OnRemoval' } }
    foreach ($number in 1..4) { Add-Restart $sample 'a cause' }
    Assert-Error { Add-Restart $sample 'a cause' } '*after 4 restarts: a cause.' JoinFailed
}

It 'waits for servicing, but not for ever' {
    $Fake.IsServicing = $true
    Assert-Equal $true (Test-Servicing)
    $ServicingMinutes = 1
    Assert-Equal $false (Test-Servicing)
}
