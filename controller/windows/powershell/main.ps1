# The entry point. Only the framed reply counts: shells change exit codes, and stderr carries noise.

# A controller that is killed leaves its call's folder, and a free host has no owner to remove it.
function Remove-AbandonedInbox([IO.DirectoryInfo] $Own) {
    foreach ($folder in $Own.Parent.GetDirectories()) {
        if ($folder.Name -cnotmatch '^winpool-call-[0-9a-f]{16}$' -or $folder.LastWriteTimeUtc -gt [DateTime]::UtcNow.AddDays(-1)) { continue }
        # One that another program holds is left for the next time.
        try { Remove-Entry $folder } catch { continue }
    }
}

function Invoke-Call([string] $Verb, [string] $Inbox) {
    $reply = @{}
    try {
        $request = Read-Json "$Inbox\request.json"
        $script = Read-Text "$Inbox\winpool.ps1"
        if ($Verb -notin 'stage', 'sync-config') { Remove-Tree $Inbox }
        Assert-Administrator
        try {
            switch ($Verb) {
                'inspect' { Remove-AbandonedInbox $Inbox }
                'watch' { Invoke-Watch $request }
                'stage' { Invoke-Stage -Request $request -Inbox $Inbox -Script $script }
                'apply' { Invoke-Apply -Request $request -Script $script }
                'commit' { Invoke-Commit $request }
                'revert' { Invoke-Revert $request }
                'sync-config' { Invoke-SyncConfig -Request $request -Inbox $Inbox -Script $script }
                'authorize' { Invoke-Authorize $request }
                'remove' { Invoke-Remove -Owner $request.owner -Script $script -Secrets $request.secrets }
            }
        } finally {
            Remove-Tree $Inbox
            $reply.report = Get-Report $request
        }
    } catch {
        $reply.error = @{ reason = $_.Exception.Data['reason']; message = $_.Exception.Message }
    }
    $json = ConvertTo-Json -InputObject $reply -Depth 10 -Compress
    [Console]::Out.WriteLine("winpool-reply<$([Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes($json)))>")
}

# For an administrator at the host, when no controller is left to do it.
function Invoke-Uninstall {
    Invoke-Remove -Owner (Read-Record).owner -Script (Read-Text $InstalledScript)
    while ($left = Read-Record) {
        Write-Output "The host is $($left.activity)."
        Wait-Record -Seconds $WatchSeconds -Until { $false }
    }
    Write-Output 'winpool is removed.'
}

# A stricter mode would fail on the properties that HNS leaves out of its replies.
Set-StrictMode -Version 1
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'

switch ($args[0]) {
    'converge' { Invoke-Converge }
    'pull' { Invoke-Pull (Read-Record).committed }
    'scan' { Invoke-Scan }
    'uninstall' { Invoke-Uninstall }
    { $_ -in 'inspect', 'watch', 'stage', 'apply', 'commit', 'revert', 'sync-config', 'authorize', 'remove' } {
        Invoke-Call -Verb $_ -Inbox $PSScriptRoot
    }
    default { throw "To remove winpool from this host, run $InstalledScript uninstall" }
}
