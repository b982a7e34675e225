# An apply stops a running task only if the marker is there.
It 'marks a change of the script, and only a change' {
    New-TakenHost
    Assert-AtRest { Install-Script 'script' }
    Install-Script 'newer'
    Assert-Equal 'newer' (Read-Text $InstalledScript)
    Assert-Exist $ScriptChangedPath
}
