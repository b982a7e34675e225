# The record stores Activity as it is, so it must be null and not empty when there is none.
It 'tells progress by a field, and not by whether there is a text' {
    Assert-Equal @($true, $null) @((New-Done).IsDone, (New-Done).Activity)
    Assert-Equal $false (New-Waiting '').IsDone
    Assert-Equal @($false, $true) @((New-NoRestartNeeded).NeedsRestart, (New-RestartNeeded '').NeedsRestart)
}

It 'keeps the reason of an error that is thrown again' {
    Assert-Error { try { throw (New-HostError HostInUse 'Taken.') } catch { throw $_ } } 'Taken.' HostInUse
}
