# The log of the script's own steps. It names resources and never their contents. A failure to log never fails a step.

# The log is in the locked folder, so it begins when the host is taken and lasts until the last step of cleaning.
$StepLogPath = "$Root\winpool.log"
$MaxStepLogBytes = 512KB
$MaxStepLength = 1500
$StepLogAttempts = 5
$MinSecretLength = 4

# Logs a change just before it is made, so that the last line names a step that hangs.
function Write-Step([string] $Message) {
    try {
        Add-StepLogLine 'INFO' (Format-Step $Message)
    } catch {
        Write-Verbose "The step was not logged: $($_.Exception.Message)"
    }
}

# A failure that repeats is logged once, until another step has come between. $Cause adds its message and where it was thrown.
function Write-StepFailure([string] $Message, [Management.Automation.ErrorRecord] $Cause) {
    try {
        if ($Cause) {
            $frames = "$($Cause.ScriptStackTrace)" -split '\r?\n' | Select-Object -First 2
            $Message += ": $($Cause.Exception.Message) ($($frames -join ', '))"
        }
        $line = Format-Step (Hide-JoinSecret $Message)
        if (-not (Test-RepeatedFailure $line)) { Add-StepLogLine 'FAIL' $line }
    } catch {
        Write-Verbose "The failure was not logged: $($_.Exception.Message)"
    }
}

# Makes one bounded line. Other programs' errors may quote a token, or a URL with a login or a signature.
function Format-Step([string] $Message) {
    $line = $Message -replace '[\s\p{Cc}]+', ' '
    # Few lines have either, and building the patterns would slow every call down.
    if ($line.Contains('://')) { $line = $line -replace '(?<=://)[^/ ]*@', 'REDACTED@' -replace '(://[^? ]*\?)[^" ]*', '$1REDACTED' }
    if ($line.Contains('eyJ')) { $line = $line -creplace 'eyJ[\w-]+\.[\w.-]+', 'REDACTED' }
    if ($line.Length -gt $MaxStepLength) { return $line.Substring(0, $MaxStepLength) + '...' }
    return $line
}

function Hide-JoinSecret([string] $Message) {
    foreach ($value in Get-JoinSecretValue | Sort-Object -Property Length -Descending) {
        if ($value.Length -ge $MinSecretLength) { $Message = $Message.Replace($value, 'REDACTED') }
    }
    return $Message
}

function Test-RepeatedFailure([string] $Line) {
    if (-not (Test-Path -LiteralPath $StepLogPath)) { return $false }
    $text = Read-Text $StepLogPath
    $lastStep = [Math]::Max(0, $text.LastIndexOf('Z INFO [', [StringComparison]::Ordinal))
    return $text.IndexOf("] $Line`r`n", $lastStep, [StringComparison]::Ordinal) -ge 0
}

# Never creates the folder: a free host stays untouched, and a cleaned one stays clean.
function Add-StepLogLine([string] $Level, [string] $Line) {
    $log = [IO.FileInfo]::new((Get-NativePath $StepLogPath))
    if (-not $log.Directory.Exists) { return }
    if ($log.Exists -and $log.Length -gt $MaxStepLogBytes) { Limit-StepLog }
    for ($attempt = 1; $attempt -le $StepLogAttempts; $attempt++) {
        try {
            [IO.File]::AppendAllText($log.FullName, "$([DateTime]::UtcNow.ToString('o')) $Level [$PID] $Line`r`n")
            return
        } catch [IO.IOException] {
            # A call and the task may both be writing.
            Start-Sleep -Milliseconds 10
        }
    }
}

# Drops the older half of the lines.
function Limit-StepLog {
    $text = Read-Text $StepLogPath
    $middle = [int]($text.Length / 2)
    $lineEnd = [Math]::Max($middle, $text.IndexOf([char] "`n", $middle))
    Write-Text $StepLogPath $text.Substring($lineEnd + 1)
}
