# Container images: the sandbox image, without which no pod starts, and the pool's prePullImages.

$PullSeconds = 7200
$PullRetrySeconds = 15
$SandboxLoginsPath = "$Root\config\sandbox-logins.toml"

# Returns a program's result, whose Failure ends with crictl's own words.
function Invoke-Crictl([psobject] $State, [string] $Words, [string[]] $Variables, [int] $Seconds, [scriptblock] $IsCancelled) {
    $result = Invoke-Program -Program "$($State.release)\crictl.exe" -Log 'pull' -Seconds $Seconds -Variables $Variables `
        -IsCancelled $IsCancelled -Words "--runtime-endpoint npipe:////./pipe/containerd-containerd $Words"
    if (-not $result.Succeeded) { $result.Failure += ": $(Get-LogTail "$ProgramLogs\pull.errors.log")" }
    return $result
}

# Returns the logins for the end of containerd's configuration, since the kubelet gives none for the sandbox image.
# A change restarts containerd, so it waits for a trial, or for a moment at which no pod runs.
function Sync-SandboxLogin([psobject] $Snapshot, [psobject] $State) {
    if (-not $State.sandbox) { return '' }
    $present = ''
    if (Test-Path -LiteralPath $SandboxLoginsPath) { $present = Read-Text $SandboxLoginsPath }
    # Damaged live settings must not keep the services from starting. Sync-Live reports them.
    try { $logins = (Read-Live).logins } catch { return $present }
    $byRegistry = [ordered] @{}
    foreach ($login in $logins) {
        $coversImage = "$($State.sandbox.repository)/".StartsWith("$($login.scope)/", [StringComparison]::Ordinal)
        if ($coversImage) { $byRegistry[$login.registry] = $login.toml }
    }
    $wanted = -join $byRegistry.Values
    if ($wanted -ceq $present) { return $present }
    if (-not $Snapshot.trial -and (Get-OwnProcess | Where-Object { $_.ExecutablePath -like '*\containerd-shim-*' })) { return $present }
    Write-Step "Writing $SandboxLoginsPath."
    Write-Text $SandboxLoginsPath $wanted
    return $wanted
}

# Is done once the host has the sandbox image. Without crictl, containerd pulls it for the first pod instead.
function Sync-SandboxImage([psobject] $Snapshot, [psobject] $State, [psobject] $Run) {
    if (-not $State.sandbox -or -not (Test-Path -LiteralPath "$($State.release)\crictl.exe")) { return New-Done }
    if ($Run.SandboxPull.IsDone -or (Get-Epoch) -lt $Run.NextSandboxPull) { return $Run.SandboxPull }
    $image = $State.sandbox.image
    $seconds = $Snapshot.trial.deadline - (Get-Epoch)
    # An upgrade does not depend on the registry of an image that the host has.
    $result = Invoke-Crictl -State $State -Words "inspecti $image" -Seconds $seconds
    if (-not $result.Succeeded) {
        Write-Step "Pulling the sandbox image $image."
        Update-RecordIfSameGoal $Snapshot { param([psobject] $Record) Set-Unsettled $Record "pulling the sandbox image $image" }
        $result = Invoke-Crictl -State $State -Words "pull $image" -Seconds $seconds -IsCancelled {
            # A pull that stalls must not hold up a revert, a removal or a corrected setting.
            $now = Read-Record
            -not (Test-SameGoal $now $Snapshot) -or $now.live -ne $Snapshot.live
        }
    }
    if ($result.Succeeded) {
        $Run.SandboxPull = New-Done
    } else {
        $Run.NextSandboxPull = (Get-Epoch) + $PullRetrySeconds
        $Run.SandboxPull = New-Waiting ("waiting for the sandbox image $image. Check the release's sandboxImage and the " +
            "cluster's pull secret. Its pull $($result.Failure)")
    }
    return $Run.SandboxPull
}

function Get-UnpulledImage([psobject] $Record) {
    if (-not (Test-Path -LiteralPath $LivePath)) { return @() }
    return @((Read-Live).images | Where-Object { $_.name -cnotin $Record.pulled })
}

# The task winpool-images. One image that fails holds up no other.
function Invoke-Pull([psobject] $Build) {
    $snapshot = Read-Record
    if (-not $Build -or $snapshot.removing) { return }
    $state = Read-State $Build.revision
    $lastFailure = $null
    foreach ($image in Get-UnpulledImage $snapshot) {
        if (-not (Test-SameGoal (Read-Record) $snapshot)) { return }
        $result = Invoke-Crictl -State $state -Words "pull $($image.name)" -Seconds $PullSeconds -Variables "CRICTL_AUTH=$($image.login)"
        if ($result.Succeeded) {
            Write-Step "Pulled the image $($image.name)."
        } else {
            $lastFailure = "The pull of $($image.name) $($result.Failure)"
            # crictl's words have the time in them, and so would be logged anew at every attempt.
            Write-StepFailure "The pull of $($image.name) failed. See $ProgramLogs\pull.errors.log."
        }
        Update-Record {
            param([psobject] $Record)
            $Record.pullFailure = $lastFailure
            if ($result.Succeeded) { $Record.pulled += $image.name }
        }
    }
}
