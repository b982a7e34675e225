# The guards of the winpool crate also send awkward text through these functions.
It 'replaces a file without a byte order mark, and leaves no draft' {
    Write-File 'C:\a\file' 'old'
    Write-Text 'C:\a\file.partial' 'left by a crash'
    Write-Text 'C:\a\file' ([char] 0xFC)
    Assert-Equal @(0xC3, 0xBC) ([int[]][IO.File]::ReadAllBytes((Get-NativePath 'C:\a\file')))
    Assert-Equal @('file') @((Get-Entry 'C:\a').Name)
}

It 'compares text exactly' {
    Write-File 'C:\a\file' 'Text'
    Assert-Equal @($true, $false, $false) @((Test-Text 'C:\a\file' 'Text'), (Test-Text 'C:\a\file' 'text'), (Test-Text 'C:\a\none' ''))
}

It 'deletes a link and not what it leads to' {
    Write-File 'C:\volume\data' 'kept'
    New-Folder 'C:\pods\[a]'
    $null = [IO.Directory]::CreateSymbolicLink((Get-NativePath 'C:\pods\[a]\mount'), (Get-NativePath 'C:\volume'))
    Remove-Tree 'C:\pods'
    Assert-Exist 'C:\volume\data' -Absent 'C:\pods'
}

It 'adds the defaults that a document lacks, and keeps what it has' {
    Write-File 'C:\a\old.json' '{"a": null, "unknown": 1}'
    $read = Read-JsonWithDefault 'C:\a\old.json' @{ a = 5; list = @() }
    Assert-Equal @($null, 1, 0) @($read.a, $read.unknown, $read.list.Count)
}
