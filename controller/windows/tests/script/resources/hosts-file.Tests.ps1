# The other line is in an OEM code page, and so is no UTF-8.
It 'keeps every byte of the other lines' {
    New-TakenHost
    $theirs = "192.0.2.7 drucker # B$([char] 0x81)ro`r`n"
    $file = Get-NativePath $HostsPath
    [IO.File]::WriteAllText($file, $theirs, [Text.Encoding]::Latin1)
    Sync-HostsFile '192.0.2.2 api'
    Assert-Equal "${theirs}192.0.2.2 api # winpool`r`n" ([IO.File]::ReadAllText($file, [Text.Encoding]::Latin1))
    Assert-AtRest { Sync-HostsFile '192.0.2.2 api' }
    Sync-HostsFile @()
    Assert-Equal $theirs ([IO.File]::ReadAllText($file, [Text.Encoding]::Latin1))
}
