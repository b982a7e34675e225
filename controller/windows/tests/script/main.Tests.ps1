# These run the joined script as a whole.
It 'frames the reply to a call' {
    Write-File 'C:\call\winpool.ps1' ([IO.File]::ReadAllText($JoinedScript))
    Write-File 'C:\call\request.json' (ConvertTo-Json -InputObject (New-Request) -Depth 9)
    $printed = Get-ConsoleText { & (Get-NativePath 'C:\call\winpool.ps1') 'inspect' }
    $json = [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String(($printed -replace '^winpool-reply<|>\s*$')))
    Assert-Equal 'win' (ConvertFrom-Json $json).report.computerName
}

It 'logs the error that ends a task' {
    New-TakenHost
    Write-Text $RecordPath '{'
    Assert-Error { & $JoinedScript 'converge' } '*is damaged*'
    Assert-Logged 'The verb converge failed: C:\winpool\record.json is damaged.'
}

It 'tells an administrator how far the removal is' {
    New-TakenHost
    function Wait-Record { if ($Fake.HasWaited) { Invoke-Converge }; $Fake.HasWaited = $true }
    Assert-Equal @('The host is cleaning.', 'winpool is removed.') (Invoke-Uninstall)
}
