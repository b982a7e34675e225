# In these tests, a script's text is its exit code.
function Invoke-Program($Variables, $Log) {
    Add-Call $Log $Variables
    $code = [int](Read-Text "$Root\scripts\$Log.ps1")
    New-ProgramResult -ExitCode $code -Failure ($code ? "ended with code $code" : '')
}

function New-ScriptState([string] $Phase, [int[]] $Codes) {
    $number = 0
    New-State @{ scripts = @(foreach ($code in $Codes) { $number += 1; @{ name = "s$number"; id = "s$number $code"; phase = $Phase; text = "$code" } }) }
}

It 'runs each script once, and stops at one that asks for a restart' {
    New-HostOnTrial
    Save-JoinSecret @{ secrets = @{ scripts = @{ s1 = @('TOKEN=hunter2') } } }
    $sample = New-ScriptState 'BeforeServices' 0, 3010, 0
    Invoke-ScriptPhase $sample 'BeforeServices' 0
    Assert-Call 'script-s1 TOKEN=hunter2', 'script-s2'
    $Fake.Boot = $Fake.Boot.AddHours(1)
    Invoke-ScriptPhase $sample 'BeforeServices' 0
    Assert-Call 'script-s3'
    Assert-AtRest { Invoke-ScriptPhase $sample 'BeforeServices' 0 }
    Assert-Equal $false (Read-Text $StepLogPath).Contains('hunter2')
}

It 'fails the trial with a script that fails' {
    New-HostOnTrial
    Assert-Error { Invoke-ScriptPhase (New-ScriptState 'AfterServices' 1) 'AfterServices' 0 } 'The script s1 ended with code 1.*' JoinFailed
}

It 'counts a restart that interrupted a script, and runs it again' {
    New-HostOnTrial
    Set-Record @{ scriptBegun = @{ id = 's1 0'; boot = 1 } }
    Invoke-ScriptPhase (New-ScriptState 'BeforeServices' 0) 'BeforeServices' 0
    Assert-Call 'script-s1'
    Assert-Equal 1 (Read-Record).trial.reboots
}

It 'goes on with a removal whatever its scripts do' {
    New-TakenHost @{ scriptBegun = @{ id = 's1 0'; boot = 1 } }
    Invoke-RemovalScript (New-ScriptState 'OnRemoval' 0, 1, 1641) 0
    Assert-Call 'script-s2', 'script-s3'
    Assert-Equal $true (Test-RestartRequested)
}
