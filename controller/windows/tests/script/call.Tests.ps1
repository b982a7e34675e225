function Invoke-SampleCall([string] $SampleVerb, [hashtable] $Fields = @{}) {
    $folder = 'C:\home\winpool-call-0000000000000001'
    Write-File "$folder\request.json" (ConvertTo-Json -InputObject (New-Request $Fields) -Depth 9)
    Write-File "$folder\winpool.ps1" 'script'
    Invoke-Call $SampleVerb (Get-NativePath $folder)
}

It 'answers a failed verb with its reason and a report, and logs it' {
    New-TakenHost
    $answer = Invoke-SampleCall 'apply' @{ owner = 'other' }
    Assert-Equal @('HostInUse', 'me') @($answer.error.reason, $answer.report.install.owner)
    Assert-Logged 'The controller calls apply.*The call apply failed: The host belongs to me.'
    Assert-Equal 0 @(Get-Entry 'C:\home').Count
}

It 'logs nothing for a verb that only reads' {
    New-TakenHost
    Assert-AtRest { Invoke-SampleCall 'inspect'; Invoke-SampleCall 'watch' }
}

It 'does nothing for a user who is no administrator' {
    function whoami.exe { 'Medium Mandatory Level S-1-16-8192' }
    $answer = Invoke-SampleCall 'apply'
    Assert-Equal @('NotAdministrator', $null) @($answer.error.reason, $answer.report)
}

It 'removes only the folders of calls that are a day old' {
    foreach ($name in 'winpool-call-00000000000000aa', 'winpool-call-00000000000000bb', 'winpool-call-mine') {
        New-Folder "C:\home\$name"
        if ($name -notlike '*bb') { (Get-Item "C:\home\$name").LastWriteTimeUtc = [DateTime]::UtcNow.AddDays(-2) }
    }
    $null = Invoke-SampleCall 'inspect'
    Assert-Equal @('winpool-call-00000000000000bb', 'winpool-call-mine') (Get-Entry 'C:\home').Name
}
