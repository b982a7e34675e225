# winpool's lines in the hosts file.

$HostsPath = 'C:\Windows\System32\drivers\etc\hosts'
$HostsLineSuffix = ' # winpool'
$Latin1CodePage = 28591

function Sync-HostsFile([string[]] $Entries) {
    # Latin-1 keeps every byte of the other lines, whatever their encoding is.
    $encoding = [Text.Encoding]::GetEncoding($Latin1CodePage)
    $lines = @()
    if (Test-Path -LiteralPath $HostsPath) { $lines = [IO.File]::ReadAllLines((Get-NativePath $HostsPath), $encoding) }
    $present = @($lines | Where-Object { $_.EndsWith($HostsLineSuffix) })
    $wanted = @($Entries | Where-Object { $_ } | ForEach-Object { "$_$HostsLineSuffix" })
    if ("$present" -ceq "$wanted") { return }
    Write-Step "Setting winpool's lines in the hosts file to [$($Entries -join ', ')]."
    $others = @($lines | Where-Object { -not $_.EndsWith($HostsLineSuffix) })
    Write-Text $HostsPath (-join @($others + $wanted | ForEach-Object { "$_`r`n" })) -Encoding $encoding
}
