# The copy of this script that the scheduled tasks run.

$InstalledScript = "$Root\winpool.ps1"
# This file exists from a change of the script until the task next starts.
$ScriptChangedPath = "$Root\script-changed"

function Install-Script([string] $Script) {
    if (Test-Text $InstalledScript $Script) { return }
    Write-Step "Replacing $InstalledScript with the controller's version."
    Write-Text $InstalledScript $Script
    Write-Text $ScriptChangedPath ''
}
