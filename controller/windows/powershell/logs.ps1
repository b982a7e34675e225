# Prints the end of each log, framed. This script stands alone, and changes nothing.
param([ValidateSet('services', 'all')] [string] $Scope, [int] $MaxBytes)

Set-StrictMode -Version 1
$ErrorActionPreference = 'Stop'

function Get-Child([string] $Path) {
    if (-not (Test-Path -LiteralPath $Path)) { return @() }
    return @(Get-ChildItem -LiteralPath $Path)
}

# The file is shared, since its service holds it open for writing.
function Read-EndAsBase64([string] $Path, [int] $Count) {
    $stream = [IO.File]::Open($Path, 'Open', 'Read', 'ReadWrite, Delete')
    try {
        $stream.Position = [Math]::Max([long] 0, $stream.Length - $Count)
        return [Convert]::ToBase64String([IO.BinaryReader]::new($stream).ReadBytes($Count))
    } finally {
        $stream.Dispose()
    }
}

# The step log is read from its original, since the kubelet's copy may be behind, or missing before the first join.
$paths = @('C:\winpool\winpool.log')
foreach ($folder in Get-Child 'C:\var\log') {
    if ($folder.PSIsContainer -and $folder.Name -ne 'winpool') { $paths += "C:\var\log\$($folder.Name)\$($folder.Name).log" }
}
if ($Scope -eq 'all') { $paths += @(Get-Child 'C:\winpool\logs' | ForEach-Object { "C:\winpool\logs\$($_.Name)" }) }

foreach ($path in $paths | Where-Object { Test-Path -LiteralPath $_ -PathType Leaf }) {
    $log = Get-Item -LiteralPath $path
    try {
        $encoded = Read-EndAsBase64 -Path $log.FullName -Count $MaxBytes
    } catch {
        $encoded = [Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes("winpool could not read this log: $($_.Exception.Message)"))
    }
    [Console]::Out.WriteLine("winpool-log<$($log.BaseName) $encoded>")
}
[Console]::Out.WriteLine('winpool-logs-end')
