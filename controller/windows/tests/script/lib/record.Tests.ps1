$Repository = "$SourceFolder/../../.."

It 'has no record on a free host, and refuses another owner on a taken one' {
    Assert-Equal $null (Read-Record)
    Assert-Error { Use-OwnRecord 'me' {} } '*has gone from the host.'
    New-TakenHost
    Assert-Error { Use-OwnRecord 'ME' {} } 'The host belongs to me.' HostInUse
    Assert-Error { New-Root 'other' '' } '*exists*'
    Assert-Equal 'me' (Read-Record).owner
}

It 'stores nothing if a change fails or changes nothing' {
    New-TakenHost
    Assert-AtRest {
        Set-Record @{ serial = 0 }
        Assert-Error { Update-Record { param($Record) $Record.serial = 5; throw 'No.' } } 'No.'
    }
}

It 'opens the record of release 0.1.0, and works out what that had taken' {
    New-TakenHost
    $null = New-State @{ isRouter = $true }
    Write-Text $RecordPath ([IO.File]::ReadAllText("$Repository/e2e/tests/stored/0.1.0/BareMetal/record.json"))
    $read = Read-Record
    Assert-Equal @('4.20', 9, 'Found', 'C:\var\log\kubelet') @($read.committed.version, $read.binaries.Count, $read.routing, $read.folders[0])
}

It 'refuses a newer format, and recovers from a cut replacement' {
    New-TakenHost @{ serial = 7 }
    Move-Item $RecordPath "$RecordPath.partial"
    Assert-Equal 7 (Read-Record).serial
    Set-Record @{ format = 2 }
    Assert-Error { Read-Record } '*Upgrade the controller.' HostInUse
}

It 'drops a change that was decided on for an earlier goal' {
    New-HostOnTrial
    foreach ($newGoal in @{ serial = 2 }, @{ trial = $null }, @{ removing = $true }) {
        $earlier = Read-Record
        Set-Record $newGoal
        Assert-AtRest { Update-RecordIfSameGoal $earlier { param($Record) $Record.activity = 'stale' } }
    }
    Update-RecordIfSameGoal (Read-Record) { param($Record) $Record.activity = 'fresh' }
    Assert-Equal 'fresh' (Read-Record).activity
}

It 'has every field in its documentation' {
    New-HostOnTrial
    $page = [IO.File]::ReadAllText("$Repository/docs/host-script.md")
    $fields = @((Read-Record).PSObject.Properties.Name) + @((Read-Record).trial.PSObject.Properties.Name | ForEach-Object { "trial.$_" })
    Assert-Equal @() @($fields | Where-Object { -not $page.Contains("| ``$_`` |") })
}
