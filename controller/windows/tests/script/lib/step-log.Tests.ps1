# The tests of each resource check that its changes are logged, and that a pass at rest logs nothing.
It 'writes one bounded line for each step' {
    New-Folder $Root
    Write-Step "Two`r`nlines$([char] 27)."
    Write-Step ('x' * 100000)
    $lines = (Read-Text $StepLogPath).Split("`r`n")
    Assert-Like "????-??-??T??:??:??*Z INFO ``[$PID``] Two lines ." $lines[0]
    Assert-Equal @(3, $true) @($lines.Count, ($lines[1].Length -lt 1600))
}

It 'drops the oldest lines past its limit' {
    Write-File $StepLogPath ("oldest`r`n" + "an old line`r`n" * 50000)
    Write-Step 'Newest.'
    Assert-Like "an old line`r`n*Newest.`r`n" (Read-Text $StepLogPath)
    Assert-Equal $true ((Get-Item $StepLogPath).Length -lt $MaxStepLogBytes)
}

It 'leaves a free host untouched' {
    Write-Step 'A step.'
    Write-StepFailure 'A failure.'
    Assert-Exist -Absent $Root
}

It 'fails no step when it cannot write' {
    New-TakenHost
    Remove-Tree $StepLogPath
    New-Folder $StepLogPath
    Write-StepFailure 'A failure.'
    Sync-Firewall @(@{ name = 'rule'; port = 1 })
    Assert-Call 'New-NetFirewallRule rule*'
}

It 'logs a repeated failure once, until another step has come between' {
    New-Folder $Root
    Write-StepFailure 'First.'
    Write-StepFailure 'Second.'
    Assert-AtRest { Write-StepFailure 'First.'; Write-StepFailure 'Second.' }
    Write-Step 'A step.'
    Write-StepFailure 'First.'
    Assert-Logged 'A step.*FAIL*First.'
}

It 'says where an error was thrown, and quotes no secret of it' {
    New-TakenHost
    Save-JoinSecret @{ secrets = @{ domain = @{ password = 'p@ss w0rd' }; scripts = @{ a = @("KEY=two`nlines=", 'SHORT=1') } } }
    function Invoke-Leak { throw "1 p@ss w0rd, two`nlines=, http://me:hunter@2@proxy/ https://a/b?sig=abc eyJhbGci.eyJzdWIi.c2ln" }
    try { Invoke-Leak } catch { Write-StepFailure 'It failed' $_ }
    Assert-Logged 'It failed: 1 REDACTED, REDACTED, http://REDACTED@proxy/ https://a/b?REDACTED REDACTED (at Invoke-Leak, '
}
