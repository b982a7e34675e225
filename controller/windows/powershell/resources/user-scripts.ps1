# The scripts that users give a pool. Their output stays out of every message, since it may hold a secret.

# Windows' codes for success with a restart: msiexec's three, and wusa's WU_S_REBOOT_REQUIRED.
$RestartCodes = 1641, 3010, 3011, 0x240005

# Returns a program's result. $Deadline is in seconds since 1970.
function Invoke-UserScript([psobject] $Script, [string[]] $Variables, [long] $Deadline) {
    $begun = @{ id = $Script.id; boot = Get-BootTime }
    Update-Record {
        param([psobject] $Record)
        $Record.scriptBegun = $begun
        Set-Unsettled $Record "running the script $($Script.name)"
    }
    Write-Step "Running the script $($Script.name)."
    # The name has a prefix, since Windows takes one such as aux.ps1 for a device.
    $path = "$Root\scripts\script-$($Script.name).ps1"
    try {
        New-Folder "$Root\scripts"
        # Without a byte order mark, 5.1 would read the script in the system's code page.
        Write-Text $path "$([char] 0xFEFF)$($Script.text)"
        $allVariables = @($Variables | Where-Object { $_ }) + @(Get-ScriptVariable $Script.name)
        return Invoke-Program -Program 'powershell.exe' -Words "-NoProfile -NonInteractive -ExecutionPolicy Bypass -File $path" `
            -Variables $allVariables -Log "script-$($Script.name)" -Seconds ($Deadline - (Get-Epoch))
    } catch {
        return New-ProgramResult -Failure "could not be started: $($_.Exception.Message)"
    }
}

function Test-InterruptedByRestart([psobject] $Script) {
    $begun = (Read-Record).scriptBegun
    return $begun.id -eq $Script.id -and $begun.boot -ne (Get-BootTime)
}

# A script's id is its name and the digest of its text. The record keeps the last id of each name.
function Complete-UserScript([psobject] $Script) {
    Update-Record {
        param([psobject] $Record)
        $Record.scriptBegun = $null
        $Record.scriptsRun = @($Record.scriptsRun | Where-Object { $_.Split(' ')[0] -ne $Script.name }) + $Script.id
    }
}

function Get-DueScript([psobject] $State, [string] $Phase) {
    return @($State.scripts | Where-Object { $_.phase -eq $Phase -and $_.id -notin (Read-Record).scriptsRun })
}

# Runs the phase's scripts that have not run yet, up to the first that asks for a restart. A script that a restart has
# interrupted runs again, since it may have more to do.
function Invoke-ScriptPhase([psobject] $State, [string] $Phase, [long] $Deadline) {
    foreach ($script in Get-DueScript $State $Phase) {
        if (Test-InterruptedByRestart $script) {
            Add-Restart $State "the script $($script.name) restarts the host before it ends. Have it exit with 3010 instead"
        }
        $result = Invoke-UserScript -Script $script -Variables $State.environment -Deadline $Deadline
        $asksForRestart = $result.ExitCode -in $RestartCodes
        if (-not $result.Succeeded -and -not $asksForRestart) {
            throw (New-HostError JoinFailed "The script $($script.name) $($result.Failure). Its output is in $ProgramLogs.")
        }
        Write-Step "The script $($script.name) ended with code $($result.ExitCode)."
        if ($script.reboot -or $asksForRestart) { Request-Restart }
        Complete-UserScript $script
        if (Test-RestartRequested) { return }
    }
}

# No failure holds up a removal, and a script that restarts the host runs only once.
function Invoke-RemovalScript([psobject] $State, [long] $Deadline) {
    foreach ($script in Get-DueScript $State 'OnRemoval') {
        if (-not (Test-InterruptedByRestart $script)) {
            $result = Invoke-UserScript -Script $script -Variables $State.environment -Deadline $Deadline
            if ($result.ExitCode -in $RestartCodes) {
                Request-Restart
            } elseif (-not $result.Succeeded) {
                Write-StepFailure "The script $($script.name) $($result.Failure)."
            }
        }
        Complete-UserScript $script
    }
}
