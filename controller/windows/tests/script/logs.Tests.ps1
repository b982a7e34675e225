# Each log's name and text.
function Get-PrintedLog([string] $Scope, [int] $MaxBytes = 100) {
    $printed = Get-ConsoleText { & "$SourceFolder/logs.ps1" $Scope $MaxBytes }
    Assert-Like '*winpool-logs-end*' $printed
    foreach ($frame in [regex]::Matches($printed, 'winpool-log<(\S+) (.*)>')) {
        "$($frame.Groups[1]) $([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($frame.Groups[2])))"
    }
}

It 'prints the step log of a host that has never run a service' {
    Assert-Equal @() @(Get-PrintedLog 'all')
    Write-File $StepLogPath 'steps'
    Assert-Equal @('winpool eps') @(Get-PrintedLog 'services' 3)
}

It 'prints the step log once, and the output of scripts only when asked' {
    Write-File $StepLogPath 'steps'
    Write-File $ServedLogPath 'an older copy'
    Write-File 'C:\var\log\kubelet\kubelet.log' 'started'
    Write-File "$ProgramLogs\script-a.log" 'secret'
    Assert-Equal @('winpool steps', 'kubelet started') @(Get-PrintedLog 'services')
    Assert-Equal 'script-a secret' @(Get-PrintedLog 'all')[-1]
}
