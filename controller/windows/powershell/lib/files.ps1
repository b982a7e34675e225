# Reading, writing and deleting files and folders.

$Root = 'C:\winpool'

# .NET and native programs know nothing of PowerShell's drives.
function Get-NativePath([string] $Path) {
    return $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Path)
}

function Read-Text([string] $Path) {
    return [IO.File]::ReadAllText((Get-NativePath $Path))
}

# The parser's own error quotes the text, with any secret in it, and would end up in a condition and in the log.
function ConvertFrom-PrivateJson([string] $Text, [string] $Name) {
    try { return ConvertFrom-Json -InputObject $Text } catch { throw "$Name is damaged. Check the host's disk." }
}

function Read-Json([string] $Path) {
    return ConvertFrom-PrivateJson (Read-Text $Path) $Path
}

# An older script's document lacks the fields that were added since. A missing field cannot be set, and counts as one item.
function Read-JsonWithDefault([string] $Path, [Collections.IDictionary] $Defaults) {
    $document = Read-Json $Path
    $present = $document.PSObject.Properties
    foreach ($name in $Defaults.Keys) {
        if (-not $present[$name]) { $present.Add([Management.Automation.PSNoteProperty]::new($name, $Defaults[$name])) }
    }
    return $document
}

function Test-Text([string] $Path, [string] $Text) {
    return (Test-Path -LiteralPath $Path) -and [string]::Equals((Read-Text $Path), $Text, [StringComparison]::Ordinal)
}

# Writes the file atomically, and without a byte order mark.
function Write-Text([string] $Path, [string] $Text, [Text.Encoding] $Encoding = [Text.Encoding]::UTF8) {
    $target = Get-NativePath $Path
    $bytes = $Encoding.GetBytes($Text)
    # The draft is always a new file, since one that a user has left there would keep that user's rights.
    [IO.File]::Delete("$target.partial")
    $stream = [IO.File]::Open("$target.partial", 'CreateNew', 'Write')
    try {
        $stream.Write($bytes, 0, $bytes.Length)
        $stream.Flush($true)
    } finally {
        $stream.Dispose()
    }
    Move-IntoPlace "$target.partial" $target
}

# Both paths are native ones.
function Move-IntoPlace([string] $Draft, [string] $Target) {
    if (-not [IO.File]::Exists($Target)) {
        [IO.File]::Move($Draft, $Target)
        return
    }
    try {
        [IO.File]::Replace($Draft, $Target, [NullString]::Value)
    } catch {
        # Another program holds the target. Nothing else would delete the draft, which may hold a secret.
        if ([IO.File]::Exists($Target)) { [IO.File]::Delete($Draft) }
        throw
    }
}

function New-Folder([string] $Path) {
    $null = [IO.Directory]::CreateDirectory((Get-NativePath $Path))
}

# Unlike Move-Item, this fails if the new name is taken, and never copies.
function Move-Folder([string] $From, [string] $To) {
    [IO.Directory]::Move((Get-NativePath $From), (Get-NativePath $To))
}

function Get-Parent([string] $Path) {
    return $Path.Substring(0, $Path.LastIndexOf('\'))
}

# The files and folders in a folder, which need not exist.
function Get-Entry([string] $Path) {
    if (-not (Test-Path -LiteralPath $Path)) { return @() }
    return @(Get-ChildItem -LiteralPath $Path -Force)
}

function Test-Link([string] $Path) {
    return [bool]((Get-Item -LiteralPath $Path -Force).Attributes -band [IO.FileAttributes]::ReparsePoint)
}

function Remove-Tree([string] $Path) {
    if (Test-Path -LiteralPath $Path) { Remove-Entry (Get-Item -LiteralPath $Path -Force) }
}

# Remove-Item -Recurse can follow links in 5.1, and the kubelet's folders link to persistent volumes.
function Remove-Entry([IO.FileSystemInfo] $Entry) {
    # 5.1 opens a path near the limit of 260 characters only with this prefix.
    if ($Entry.FullName -match '^[A-Z]:\\.{244}') { $Entry = Get-Item -LiteralPath "\\?\$($Entry.FullName)" -Force }
    if ($Entry.Attributes -band [IO.FileAttributes]::ReparsePoint) {
        $Entry.Delete()
        return
    }
    if ($Entry -is [IO.DirectoryInfo]) {
        foreach ($child in $Entry.GetFileSystemInfos()) { Remove-Entry $child }
    }
    Remove-Item -LiteralPath $Entry.FullName -Force
}
