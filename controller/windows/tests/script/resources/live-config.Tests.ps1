# Only a file outside the root folder needs an ACL of its own.
It 'writes, locks and deletes files, and logs none of their text' {
    New-TakenHost
    foreach ($old in "$Root\registries\old\hosts.toml", "$Root\config\gone") { Write-File $old '' }
    Set-Live @{ files = @{ path = "$Root\registries\new\hosts.toml"; text = '' }, @{ path = 'C:\var\logins'; text = 'hunter2' }, @{ path = "$Root\config\gone" } }
    Sync-Live
    Assert-Call 'icacls.exe C:\winpool\private.draft *'
    Assert-Exist "$Root\registries\new\hosts.toml", 'C:\var\logins' -Absent "$Root\registries\old", "$Root\config\gone"
    Assert-Equal $false (Read-Text $StepLogPath).Contains('hunter2')
    Assert-AtRest { Sync-Live }
}

It 'takes settings only from its owner, and with the script that knows them' {
    New-TakenHost
    Assert-AtRest { Assert-Error { Save-Live 'other' '{}' 'newer' } '*' HostInUse }
    Save-Live 'me' '{"digest": "d"}' 'newer'
    Assert-Equal @('d', 'newer') @((Read-Record).live, (Read-Text $InstalledScript))
}
