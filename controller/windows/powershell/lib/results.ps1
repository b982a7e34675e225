# The result objects that several files share. A function gives a value only with `return`, since any stray output
# would become part of its result.

# A step has reached its goal.
function New-Done {
    return [pscustomobject] @{ IsDone = $true; Activity = $null }
}

# A step must be run again. $Activity completes the sentence "The host is ..." in the machine's status.
function New-Waiting([string] $Activity) {
    return [pscustomobject] @{ IsDone = $false; Activity = $Activity }
}

function New-NoRestartNeeded {
    return [pscustomobject] @{ NeedsRestart = $false; Cause = $null }
}

# $Cause completes "restarting for ...".
function New-RestartNeeded([string] $Cause) {
    return [pscustomobject] @{ NeedsRestart = $true; Cause = $Cause }
}

# An error with a reason for the controller's conditions. JoinFailed ends a trial, and an error without a reason is retried.
function New-HostError([string] $Reason, [string] $Message) {
    $exception = [InvalidOperationException]::new($Message)
    $exception.Data['reason'] = $Reason
    return $exception
}
