$Sum = 'ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad'

function Add-Sample([string] $Release) {
    New-Folder "$Root\bin\$Release"
    Install-Binary 'me' (ConvertTo-Document @{ path = "$Root\bin\$Release\a.exe"; sha256 = $Sum }) 'C:\call'
}

It 'copies a program that was not sent from another release' {
    New-TakenHost
    Write-File "C:\call\$Sum" 'abc'
    Add-Sample 'one'
    Remove-Tree 'C:\call'
    Add-Sample 'two'
    Assert-Equal @('abc', 2) @((Read-Text "$Root\bin\two\a.exe"), (Read-Record).binaries.Count)
    Assert-AtRest { Add-Sample 'two' }
}

It 'forgets a damaged program, so that it is sent again' {
    New-TakenHost
    Write-File "C:\call\$Sum" 'abc'
    Add-Sample 'one'
    Remove-Tree 'C:\call'
    Write-Text "$Root\bin\one\a.exe" 'damaged'
    Assert-Error { Add-Sample 'two' } '*does not have its SHA-256*' ChecksumMismatch
    Assert-Equal @(0, 0) @((Read-Record).binaries.Count, @(Get-Entry "$Root\bin\two").Count)
}

It 'records the programs before one that fails' {
    New-TakenHost
    Write-File "C:\call\$Sum" 'abc'
    $sent = @{ path = "$Root\a.exe"; sha256 = $Sum }, @{ path = "$Root\b.exe"; sha256 = 'not-sent' }
    Assert-Error { Install-Binary 'me' $sent 'C:\call' } '*not-sent*'
    Assert-Equal @("$Root\a.exe") @((Read-Record).binaries.path)
}

It 'keeps the staged, the running and the previous release' {
    New-TakenHost @{ staged = 'r4'; committed = @{ revision = 'r3' }; previous = 'r2' }
    foreach ($revision in 'r1', 'r2', 'r3', 'r4') { New-Folder (New-State -Revision $revision).release }
    Remove-UnusedRelease (Read-Record)
    foreach ($folder in 'bin', 'state') { Assert-Equal @('r2', 'r3', 'r4') (Get-Entry "$Root\$folder").BaseName }
}
