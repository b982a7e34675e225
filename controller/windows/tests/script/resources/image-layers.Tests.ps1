class FakeStorage {
    static [string[]] $Steps
    static [void] Unmount([string] $Path) { [FakeStorage]::Steps += "unmount $([IO.Path]::GetFileName($Path))" }
    static [int] HcsDestroyLayer([string] $Path) {
        [FakeStorage]::Steps += "destroy $([IO.Path]::GetFileName($Path))"
        return $Path.EndsWith('2') ? 0x80070020 : 0
    }
}

It 'unmounts and destroys children before their parents, up to one that is in use' {
    function Get-StorageApi { [FakeStorage] }
    foreach ($number in 1, 2, 10) { New-Folder "C:\layers\$number" }
    Assert-Error { Remove-ImageLayer 'C:\layers' } '*2 could not be removed: error 0x80070020'
    Assert-Equal @('unmount 10', 'destroy 10', 'unmount 2', 'destroy 2') ([FakeStorage]::Steps)
}
