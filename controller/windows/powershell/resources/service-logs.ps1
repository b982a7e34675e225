# The logs below C:\var\log, which the kubelet serves: those of the services, and a copy of the step log.

$MaxServiceLogBytes = 50MB
$ServedLogFolder = 'C:\var\log\winpool'
$ServedLogPath = "$ServedLogFolder\winpool.log"

# The last two lines of a log, which usually say why its program ended.
function Get-LogTail([string] $Path) {
    if (-not (Test-Path -LiteralPath $Path)) { return '' }
    return (Get-Content -LiteralPath $Path -Tail 2 -Encoding UTF8) -join ' '
}

# A service holds its log open for appending, so the log can be copied and emptied, but not renamed.
function Limit-Log([string] $Path) {
    if (-not (Test-Path -LiteralPath $Path) -or (Get-Item -LiteralPath $Path).Length -le $MaxServiceLogBytes) { return }
    $log = [IO.File]::Open((Get-NativePath $Path), 'Open', 'ReadWrite', 'ReadWrite')
    try {
        Write-Step "Rotating $Path."
        $null = $log.Seek(-$MaxServiceLogBytes, 'End')
        $copy = [IO.File]::Create((Get-NativePath "$Path.1"))
        try { $log.CopyTo($copy) } finally { $copy.Dispose() }
        $log.SetLength(0)
    } finally {
        $log.Dispose()
    }
}

function Limit-ServiceLog([object[]] $Services) {
    foreach ($service in $Services) {
        if ($service.rotatesItsLog) { continue }
        try { Limit-Log $service.log } catch { Write-StepFailure "$($service.log) is rotated at a later run" $_ }
    }
}

# Any user may have made the folder first, or a link that leads SYSTEM's writes elsewhere.
function Test-ServedLogFolder {
    if (-not (Test-Path -LiteralPath $ServedLogFolder) -or (Test-Link $ServedLogFolder)) { return $false }
    return Test-TrustedOwner (Get-Acl -LiteralPath $ServedLogFolder)
}

# Copies the step log to where the kubelet serves it. A host that has never joined has no kubelet to ask.
function Publish-StepLog([psobject] $Record) {
    if (-not $Record.committed -or $Record.removing) { return }
    try {
        if (-not (Test-Path -LiteralPath $StepLogPath) -or -not (Test-Path -LiteralPath (Get-Parent $ServedLogFolder))) { return }
        if (Test-Text $ServedLogPath (Read-Text $StepLogPath)) { return }
        if (-not (Test-Path -LiteralPath $ServedLogFolder)) { New-LockedFolder $ServedLogFolder }
        if (-not (Test-ServedLogFolder)) { throw "$ServedLogFolder is a link or belongs to a user. Remove it." }
        Write-Text $ServedLogPath (Read-Text $StepLogPath)
    } catch {
        Write-StepFailure 'This log could not be copied for the kubelet' $_
    }
}

# Leaves any other file that an administrator keeps in that folder.
function Unpublish-StepLog {
    if (-not (Test-ServedLogFolder)) { return }
    Remove-Tree $ServedLogPath
    Remove-Tree "$ServedLogPath.partial"
    if (-not (Get-Entry $ServedLogFolder)) { Remove-Tree $ServedLogFolder }
}
