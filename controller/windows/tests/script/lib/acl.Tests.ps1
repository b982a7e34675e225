$User = 'S-1-5-21-1-2-3-1001'

It 'takes a path from a user, and removes that user last' {
    $Fake.Owners['C:\a'] = $User
    Protect-Path 'C:\a' $FileRights
    Assert-Call 'icacls.exe C:\a /setowner ?S-1-5-32-544', '* /inheritance:r /grant:r ?S-1-5-18:F ?S-1-5-32-544:F', "* /remove ?$User"
}

It 'locks a folder before it has its name, and never takes one that exists' {
    New-TakenHost
    New-LockedFolder 'C:\locked'
    Assert-Call 'icacls.exe C:\winpool\folder.draft /inheritance:r*'
    Assert-Error { New-LockedFolder 'C:\locked' } '*exists*'
}

It 'gives a parent back even if its owner is gone' {
    New-TakenHost
    function icacls.exe { $global:LASTEXITCODE = [int]('/setowner' -in $args) }
    Unprotect-Parent 'C:\a' $User
    Assert-Logged 'C:\a stays with Administrators'
}
