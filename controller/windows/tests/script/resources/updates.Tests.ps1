$Offered = @{ Title = 'Security'; EulaAccepted = $true; Categories = @(@{ CategoryID = $UpdateClassifications[0] }) },
@{ Title = 'Upgrade'; Categories = @(@{ CategoryID = 'other' }) }

function New-AgentResult([int] $Code) {
    [pscustomobject] @{ Code = $Code; RebootRequired = $Fake.NeedsReboot } |
        Add-Member -PassThru ScriptMethod GetUpdateResult { @{ ResultCode = $this.Code; HResult = 0x80070643 } }
}

# One object plays the agent's session, its searcher, its downloader and its installer.
function New-Object($ComObject) {
    if ($ComObject -like '*UpdateColl') { return , [Collections.ArrayList]::new() }
    $agent = [pscustomobject] @{ ServerSelection = 0; Updates = $null; RebootRequired = $false }
    foreach ($part in 'Searcher', 'Downloader', 'Installer') { $agent | Add-Member ScriptMethod "CreateUpdate$part" { $this } }
    $agent | Add-Member ScriptMethod Search { @{ ResultCode = $Fake.SearchCode ?? 2; Updates = $Fake.Updates } }
    $agent | Add-Member ScriptMethod Download { New-AgentResult 2 }
    $agent | Add-Member -PassThru ScriptMethod Install { Add-Call 'Install' $this.Updates.Title; New-AgentResult ($Fake.InstallCode ?? 2) }
}

function New-PatchedHost {
    New-TakenHost @{ committed = @{ revision = 'r1' } }
    Set-Live @{ updates = @{ source = 'WSUS'; round = 'one' } }
    $Fake.Updates = $Offered
}

It 'counts only security and critical updates, once in a round' {
    New-PatchedHost
    Invoke-Scan
    Assert-Equal @('one', 1, $null) @((Read-Record).updates.round, (Read-Record).updates.pending, (Read-Record).updates.failure)
    Assert-AtRest { Invoke-Scan }
}

It 'searches again an hour after a failure' {
    New-PatchedHost
    $Fake.SearchCode = 4
    Invoke-Scan
    Assert-Equal $false (Test-ScanDue (Read-Record))
    Update-Record { param($Record) $Record.updates.at -= 3601 }
    Assert-Equal $true (Test-ScanDue (Read-Record))
}

It 'restarts for an update, and is done when a search finds none' {
    New-PatchedHost
    $Fake.NeedsReboot = $true
    Assert-Equal (New-RestartNeeded 'an update') (Install-Update (Read-Record))
    Assert-Call 'Install Security'
    $Fake.Updates = @()
    Assert-Equal (New-NoRestartNeeded) (Install-Update (Read-Record))
}

It 'names an update that fails, or that keeps coming back' {
    New-PatchedHost
    Assert-Error { Install-Update (Read-Record) } '*Security is offered again and again.' JoinFailed
    $Fake.InstallCode = 4
    Assert-Error { Install-Update (Read-Record) } 'Security failed with 0x80070643.' JoinFailed
}
