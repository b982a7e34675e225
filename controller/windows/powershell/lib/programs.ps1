# Running and stopping programs that are not Windows services.

# Programs' output stays out of C:\var\log, which the kubelet serves, since a script may print a secret.
$ProgramLogs = "$Root\logs"

# Runs one of Windows' own programs, and throws unless it succeeds.
function Invoke-Native([string] $Program, [string[]] $Words) {
    $output = & $Program @Words
    if ($LASTEXITCODE -ne 0) { throw "$Program $($Words[0]) failed: $output" }
}

# $Variables are NAME=VALUE. Secrets travel in the environment, which no process list shows.
function Start-Program([hashtable] $Options, [string[]] $Variables) {
    $original = @{}
    try {
        foreach ($variable in $Variables) {
            $name, $value = $variable -split '=', 2
            if (-not $original.ContainsKey($name)) { $original[$name] = [Environment]::GetEnvironmentVariable($name) }
            [Environment]::SetEnvironmentVariable($name, $value)
        }
        return Start-Process @Options -PassThru
    } finally {
        foreach ($entry in $original.GetEnumerator()) { [Environment]::SetEnvironmentVariable($entry.Key, $entry.Value) }
    }
}

# $Failure completes a sentence about the program, and $ExitCode is null unless the program ended by itself.
function New-ProgramResult([Nullable[int]] $ExitCode, [string] $Failure) {
    return [pscustomobject] @{ Succeeded = -not $Failure; ExitCode = $ExitCode; Failure = $Failure }
}

# Waits for the program, and kills it after $Seconds or once $IsCancelled says so. $Log names the files for its output.
function Invoke-Program([string] $Program, [string] $Words, [string[]] $Variables, [string] $Log, [int] $Seconds, [scriptblock] $IsCancelled) {
    New-Folder $ProgramLogs
    $process = Start-Program -Variables $Variables -Options @{
        FilePath               = $Program
        ArgumentList           = $Words
        NoNewWindow            = $true
        RedirectStandardOutput = Get-NativePath "$ProgramLogs\$Log.log"
        RedirectStandardError  = Get-NativePath "$ProgramLogs\$Log.errors.log"
    }
    # 5.1 loses the exit code unless the handle is held.
    $null = $process.Handle
    $clock = [Diagnostics.Stopwatch]::StartNew()
    while (-not $process.WaitForExit(1000)) {
        if ($clock.Elapsed.TotalSeconds -ge $Seconds -or ($IsCancelled -and (& $IsCancelled))) {
            $null = taskkill.exe /T /F /PID $process.Id
            return New-ProgramResult -Failure 'did not end in time'
        }
    }
    if ($process.ExitCode -eq 0) { return New-ProgramResult -ExitCode 0 }
    return New-ProgramResult -ExitCode $process.ExitCode -Failure "ended with code $($process.ExitCode)"
}

# The processes whose programs winpool has installed.
function Get-OwnProcess {
    return @(Get-CimInstance -ClassName Win32_Process | Where-Object { $_.ExecutablePath -like "$Root\*" })
}

function Stop-OwnProcess([psobject] $Process) {
    Write-Step "Killing process $($Process.ProcessId) of $($Process.ExecutablePath)."
    Stop-Process -Id $Process.ProcessId -Force -ErrorAction SilentlyContinue
}

# Gives the program's processes $Seconds to exit, and kills those that are left.
function Stop-Program([string] $Path, [int] $Seconds) {
    $deadline = (Get-Epoch) + $Seconds
    while ($true) {
        $running = @(Get-OwnProcess | Where-Object { $_.ExecutablePath -eq $Path })
        if (-not $running -or (Get-Epoch) -ge $deadline) { break }
        Start-Sleep -Milliseconds 200
    }
    foreach ($process in $running) { Stop-OwnProcess $process }
}
