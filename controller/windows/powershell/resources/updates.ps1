# Windows' own updates. They are found and downloaded while the node serves, and installed once it is drained.

# Security Updates and Critical Updates, so never a new version of Windows.
$UpdateClassifications = '0fa1201d-4330-4fa8-8ae9-b877473b6441', 'e6cf1350-c01b-414d-a61f-263d14d133b4'
# The agent's enumerations ServerSelection and OperationResultCode.
$UpdateServers = @{ WSUS = 1; WindowsUpdate = 2 }
$UpdateSucceeded = 2
$ScanRetrySeconds = 3600
$MaxUpdatePasses = 6
$UpdatePauseSeconds = 20

# $Worker is the agent's downloader or its installer.
function Set-UpdateList([psobject] $Worker, [object[]] $Updates) {
    $list = New-Object -ComObject Microsoft.Update.UpdateColl
    foreach ($update in $Updates) { $null = $list.Add($update) }
    $Worker.Updates = $list
}

# A sentence for each update that a download or an installation failed on.
function Get-UpdateFailure([psobject] $Result, [object[]] $Updates) {
    $failures = @()
    for ($index = 0; $index -lt $Updates.Count; $index++) {
        $own = $Result.GetUpdateResult($index)
        if ($own.ResultCode -ne $UpdateSucceeded) { $failures += '{0} failed with 0x{1:X8}.' -f $Updates[$index].Title, $own.HResult }
    }
    return $failures
}

# Downloads the updates that the host lacks, and returns them.
function Receive-Update([psobject] $Session, [string] $Source) {
    Write-Step "Searching $Source for updates."
    $searcher = $Session.CreateUpdateSearcher()
    $searcher.ServerSelection = $UpdateServers[$Source]
    $found = $searcher.Search("IsInstalled=0 and IsHidden=0 and Type='Software'")
    if ($found.ResultCode -ne $UpdateSucceeded) { throw "The search for updates ended with result $($found.ResultCode)." }
    $updates = @($found.Updates | Where-Object { $_.Categories | Where-Object { $_.CategoryID -in $UpdateClassifications } })
    if (-not $updates) { return @() }
    foreach ($update in $updates) {
        Write-Step "Downloading $($update.Title)."
        if (-not $update.EulaAccepted) { $null = $update.AcceptEula() }
    }
    $downloader = $Session.CreateUpdateDownloader()
    Set-UpdateList $downloader $updates
    $failures = Get-UpdateFailure $downloader.Download() $updates
    if ($failures) { throw "The download of $failures" }
    return $updates
}

function Save-Scan([psobject] $Snapshot, [string] $Round, [int] $Pending, [object] $Failure) {
    Update-RecordIfSameGoal $Snapshot {
        param([psobject] $Record)
        $Record.updates = @{ round = $Round; pending = $Pending; failure = $Failure; at = Get-Epoch }
    }
}

# A serving node searches once for each round that the live settings name, and again an hour after a failure.
function Test-ScanDue([psobject] $Snapshot) {
    if (-not $Snapshot.committed -or $Snapshot.trial -or $Snapshot.removing) { return $false }
    $wanted = (Read-Live).updates
    $last = $Snapshot.updates
    if (-not $wanted) { return $false }
    if ($wanted.round -ne $last.round) { return $true }
    return $last.failure -and (Get-Epoch) - $last.at -gt $ScanRetrySeconds
}

# The task winpool-updates.
function Invoke-Scan {
    $snapshot = Read-Record
    if (-not (Test-ScanDue $snapshot)) { return }
    $wanted = (Read-Live).updates
    # The live settings may have changed since the check.
    if (-not $wanted) { return }
    try {
        $pending = @(Receive-Update (New-Object -ComObject Microsoft.Update.Session) $wanted.source).Count
        Save-Scan -Snapshot $snapshot -Round $wanted.round -Pending $pending
    } catch {
        Write-StepFailure 'The search for updates failed' $_
        Save-Scan -Snapshot $snapshot -Round $wanted.round -Failure $_.Exception.Message
    }
}

# The host is up to date only when a new search finds nothing, since one update can bring up the next.
function Install-Update([psobject] $Snapshot) {
    $wanted = (Read-Live).updates
    if (-not $wanted) { return New-NoRestartNeeded }
    Update-RecordIfSameGoal $Snapshot { param([psobject] $Record) Set-Unsettled $Record 'installing updates' }
    $session = New-Object -ComObject Microsoft.Update.Session
    foreach ($pass in 1..$MaxUpdatePasses) {
        if ((New-Object -ComObject Microsoft.Update.SystemInfo).RebootRequired) { return New-RestartNeeded 'an update' }
        try {
            $updates = @(Receive-Update $session $wanted.source)
            if (-not $updates) {
                Save-Scan -Snapshot $Snapshot -Round $wanted.round -Pending 0
                return New-NoRestartNeeded
            }
            Write-Step 'Installing those updates.'
            $installer = $session.CreateUpdateInstaller()
            Set-UpdateList $installer $updates
            $result = $installer.Install()
        } catch {
            # Just after a boot, the network or the agent may not be there yet.
            Write-StepFailure "Attempt $pass to install updates failed" $_
            $lastProblem = $_.Exception.Message
            Start-Sleep -Seconds $UpdatePauseSeconds
            continue
        }
        if ($result.RebootRequired) { return New-RestartNeeded 'an update' }
        $failures = Get-UpdateFailure $result $updates
        if ($failures) { throw (New-HostError JoinFailed "$failures") }
        $lastProblem = "$($updates[0].Title) is offered again and again."
    }
    throw (New-HostError JoinFailed "The updates could not be installed. $lastProblem")
}
