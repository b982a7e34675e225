# Restarts of the host.

$MaxRestarts = 3
$ServicingMinutes = 15
# Windows makes this key once it has finished "Working on updates", and can show its logon screen.
$LogonKey = 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Winlogon\AutoLogonChecked'

# The request is stored with the present boot's time, so it survives a crash of the task and lapses at the next boot.
function Request-Restart {
    $boot = Get-BootTime
    Update-Record { param([psobject] $Record) $Record.restartAfter = $boot }
}

function Test-RestartRequested {
    $requestedIn = (Read-Record).restartAfter
    return $null -ne $requestedIn -and $requestedIn -eq (Get-BootTime)
}

# Until servicing has ended, features and updates still look pending, and Windows may restart by itself.
function Test-Servicing {
    if (Test-Path -LiteralPath $LogonKey) { return $false }
    $system = Get-CimInstance -ClassName Win32_OperatingSystem
    return ($system.LocalDateTime - $system.LastBootUpTime).TotalMinutes -lt $ServicingMinutes
}

# Counts a restart against the trial's limit, which allows one more for each script.
function Add-Restart([psobject] $State, [string] $Cause) {
    $limit = $MaxRestarts + @($State.scripts | Where-Object { $_.phase -ne 'OnRemoval' }).Count
    $count = (Read-Record).trial.reboots
    if ($count -ge $limit) { throw (New-HostError JoinFailed "It is still not installed after $count restarts: $Cause.") }
    Write-Step "Restart $($count + 1) of at most ${limit}: $Cause."
    Update-Record { param([psobject] $Record) if ($Record.trial) { $Record.trial.reboots += 1 } }
}
