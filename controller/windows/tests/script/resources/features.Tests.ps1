# A pending feature is not installed again.
It 'names every feature that waits for the one restart' {
    $Fake.Features = @{ A = 'Installed'; B = 'InstallPending' }
    Assert-Equal (New-RestartNeeded 'the feature B, the feature C') (Sync-Feature 'A', 'B', 'C')
    Assert-Call 'Install-WindowsFeature C'
    Assert-Equal $false (Sync-Feature 'A').NeedsRestart
}

It 'restarts unless Windows says that it need not' {
    function Install-WindowsFeature { @{ Success = $true; RestartNeeded = $answer } }
    Assert-Equal @($false, $true) @(foreach ($answer in 'No', 'Maybe') { (Enable-Feature 'A').NeedsRestart })
}

It 'restarts a host that has a restart pending, and retries another failure' {
    function Install-WindowsFeature { Write-Error 'Restart first.' -ErrorId 'DISMAPI_Error__Failed_Reboot_Required' }
    Assert-Like '*Windows says: Restart first' (Enable-Feature 'A').Cause
    function Install-WindowsFeature { @{ Success = $false; RestartNeeded = 'No'; ExitCode = 'Failed' } }
    Assert-Error { Enable-Feature 'A' } '*could not be installed: Failed'
}
