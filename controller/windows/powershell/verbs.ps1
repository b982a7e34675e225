# What the controller asks for over SSH. Each verb can be repeated.

$WatchSeconds = 15
# The Node may be Ready just before the last services run. Any later, the controller must check it again.
$CommitSeconds = 5

function Get-PresentBinary([psobject] $Record) {
    $Record.binaries | Where-Object { Test-Path -LiteralPath $_.path }
}

function Get-Conflict([psobject] $Request) {
    $Request.services | Where-Object { Get-ServiceEntry $_ } | ForEach-Object { "the service $_" }
    @($Root) + $Request.folders | Where-Object { Test-Path -LiteralPath $_ } | ForEach-Object { "the folder $_" }
}

function Get-Report([psobject] $Request) {
    $report = Get-HostFact
    $report.conflicts = @()
    if ($Request.probe) {
        Get-ProbeFailure $Request.probe[0] $Request.probe[1] | ForEach-Object { $report.apiFailure = "$_" }
    }
    $record = Read-Record
    if (-not $record) {
        $report.conflicts = @(Get-Conflict $Request)
        return $report
    }
    if ($Request.isVm) { $report.publicKeys = @(Get-OwnKey) }
    $report.install = @{
        owner = $record.owner; serial = $record.serial; staged = $record.staged; trial = $record.trial.build.revision
        failure = $record.failure; removing = $record.removing
        committed = $record.committed; settled = $record.settled; activity = $record.activity
        live = $record.live; unpulled = @(Get-UnpulledImage $record | ForEach-Object { $_.name }); pullFailure = $record.pullFailure
        updates = $record.updates
        binaries = @(Get-PresentBinary $record | ForEach-Object { $_.sha256 })
    }
    $report
}

function Wait-Settled([int] $Seconds) {
    $cause = (Read-Record).failure.cause
    Wait-Record -Seconds $Seconds -Until { param([psobject] $Record) $Record.settled -or $Record.failure.cause -ne $cause }
}

function Invoke-Watch([psobject] $Request) {
    if (-not $Request.isBrief) { Wait-Settled $WatchSeconds }
}

function Add-Binary([string] $Owner, [psobject] $Binary, [string] $Inbox) {
    $twins = @(Get-PresentBinary (Read-Record) | Where-Object { $_.sha256 -eq $Binary.sha256 })
    if ($twins | Where-Object { $_.path -eq $Binary.path }) { return }
    $source = "$Inbox\$($Binary.sha256)"
    if ($twins -and -not (Test-Path -LiteralPath $source)) { $source = $twins[0].path }
    $intact = Copy-Verified -From $source -To $Binary.path -Sha256 $Binary.sha256
    $null = Update-OwnRecord $Owner {
        param([psobject] $Record)
        # Forgetting a damaged source has the controller send it again.
        $Record.binaries = @(Get-PresentBinary $Record | Where-Object { $intact -or $_.path -ne $source })
        if ($intact) { $Record.binaries += $Binary }
    }
    if (-not $intact) {
        throw (New-Refusal ChecksumMismatch ("$($Binary.path) does not have its SHA-256 on the host, and will be sent " +
            "again. If that fails too, check the host's disk and antivirus."))
    }
}

function Invoke-Stage([psobject] $Request, [string] $Inbox, [string] $Script) {
    if (-not (Read-Record)) {
        $conflicts = @(Get-Conflict $Request)
        if ($conflicts) { throw (New-Refusal HostInUse "The host already has $($conflicts -join ', ').") }
        New-Root -Owner $Request.owner -Script $Script
    }
    if ((Update-OwnRecord $Request.owner {}).removing) { throw 'The host is being cleaned.' }
    $text = Read-Text "$Inbox\state.json"
    $state = ConvertFrom-Json -InputObject $text
    New-Folder $state.release
    foreach ($binary in $state.binaries) { Add-Binary -Owner $Request.owner -Binary $binary -Inbox $Inbox }
    Write-Text (Get-StatePath $Request.build.revision) $text
    Save-Live -Owner $Request.owner -Text (Read-Text "$Inbox\live.json") -Script $Script
    Remove-UnusedRelease (Update-OwnRecord $Request.owner { param([psobject] $Record) $Record.staged = $Request.build.revision })
}

function Invoke-SyncConfig([psobject] $Request, [string] $Inbox, [string] $Script) {
    Save-Live -Owner $Request.owner -Text (Read-Text "$Inbox\live.json") -Script $Script
    if (Test-Task $TaskName) { Start-Task }
}

function Save-Secret([psobject] $Secrets) {
    if ($Secrets) { Write-Text $SecretsPath (ConvertTo-Json -InputObject $Secrets -Depth 5) }
}

function Assert-Current([psobject] $Record, [psobject] $Request) {
    if ($Record.removing) { throw 'The host is being cleaned.' }
    if ($Request.serial -lt $Record.serial) { throw "The host is at change $($Record.serial), past $($Request.serial)." }
}

function Install-Script([string] $Script) {
    if (Test-Text $InstalledScript $Script) { return }
    Write-Text $InstalledScript $Script
    Write-Text $NewScriptMarkPath ''
}

function Invoke-Apply([psobject] $Request, [string] $Script) {
    $known = Update-OwnRecord $Request.owner { param([psobject] $Record) Assert-Current $Record $Request }
    Install-Script $Script
    # A run that began with an older script would take the trial, and not know all that its state asks for.
    if ((Test-Path -LiteralPath $NewScriptMarkPath) -and $Request.serial -gt $known.serial -and (Test-Task $TaskName)) {
        Stop-ScheduledTask -TaskName $TaskName
    }
    # Before the trial, which nothing would carry out if the connection broke in between.
    Register-Task
    $null = Update-OwnRecord $Request.owner {
        param([psobject] $Record)
        Assert-Current $Record $Request
        if ($Request.serial -eq $Record.serial) { return }
        if ($Request.build.revision -notin $Record.staged, $Record.committed.revision) { throw 'That revision is not staged.' }
        if ($Request.bootstrap) { Write-Text $BootstrapPath $Request.bootstrap }
        if ($Request.cloud) { Write-Text $CloudKubeconfigPath $Request.cloud }
        Save-Secret $Request.secrets
        $Record.serial = $Request.serial
        $Record.failure = $null
        $Record.scriptBegun = $null
        $Record.trial = @{
            build = $Request.build; seconds = $Request.seconds; deadline = (Get-Epoch) + $Request.seconds
            begun = $false; restartingFrom = $null; reboots = 0; chore = $Request.chore
        }
        Set-Unsettled $Record 'starting'
    }
    Start-Task
    Invoke-Watch $Request
}

function Invoke-Commit([psobject] $Request) {
    Wait-Settled $CommitSeconds
    $record = Update-OwnRecord $Request.owner {
        param([psobject] $Record)
        Assert-Current $Record $Request
        if (-not $Record.trial -or $Record.serial -ne $Request.serial -or -not $Record.settled) { return }
        $state = Read-Json (Get-StatePath $Record.trial.build.revision)
        $stopped = @($state.services | Where-Object { -not $_.isOptional -and -not (Test-ServiceRunning $_) } | ForEach-Object { $_.name })
        if ($stopped) { return Set-Unsettled $Record "starting $($stopped -join ', ')" }
        Remove-JoinSecret
        if ($Record.committed.revision -ne $Record.trial.build.revision) { $Record.previous = $Record.committed.revision }
        $Record.committed = $Record.trial.build
        $Record.trial = $null
    }
    Remove-UnusedRelease $record
}

# Taking the serial also voids an apply that has not arrived yet.
function Invoke-Revert([psobject] $Request) {
    $null = Update-OwnRecord $Request.owner {
        param([psobject] $Record)
        Assert-Current $Record $Request
        if ($Record.trial -or $Record.serial -lt $Request.serial) { Stop-Trial $Record Reverted 'The pool no longer wants this change.' }
        $Record.serial = $Request.serial
    }
    Start-Task
}

function Invoke-Remove([string] $Owner, [string] $Script, [psobject] $Secrets) {
    # All under the lock, since the task may finish at any moment, and must not be registered after that.
    $null = Update-Record {
        param([psobject] $Record)
        Assert-Owner $Record $Owner
        Install-Script $Script
        Save-Secret $Secrets
        Start-Task
        if ($Record.removing) { return }
        $Record.removing = $true
        Set-Unsettled $Record 'cleaning'
    }
    Wait-Record -Seconds $WatchSeconds -Until { $false }
}
