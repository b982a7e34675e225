# Windows features.

function Enable-Feature([string] $Name) {
    $installState = "$((Get-WindowsFeature -Name $Name).InstallState)"
    if ($installState -eq 'Installed') { return New-NoRestartNeeded }
    if ($installState -like '*Pending') { return New-RestartNeeded "the feature $Name" }
    Write-Step "Installing the feature $Name."
    try {
        $result = Install-WindowsFeature -Name $Name -WarningAction SilentlyContinue
    } catch {
        if ($_.FullyQualifiedErrorId -notlike 'DISMAPI_Error__Failed_Reboot_Required*') { throw }
        # A restart is pending for something else, such as an update.
        return New-RestartNeeded "the feature $Name, of which Windows says: $($_.Exception.Message.Trim().TrimEnd('.'))"
    }
    # RestartNeeded is Yes, No or Maybe.
    if ("$($result.RestartNeeded)" -eq 'Yes') { return New-RestartNeeded "the feature $Name" }
    if (-not $result.Success) { throw "The feature $Name could not be installed: $($result.ExitCode)" }
    if ("$($result.RestartNeeded)" -eq 'No') { return New-NoRestartNeeded }
    return New-RestartNeeded "the feature $Name"
}

# Installs them all, so that they share one restart.
function Sync-Feature([string[]] $Names) {
    $causes = @()
    foreach ($name in $Names) {
        $feature = Enable-Feature $name
        if ($feature.NeedsRestart) { $causes += $feature.Cause }
    }
    if ($causes) { return New-RestartNeeded ($causes -join ', ') }
    return New-NoRestartNeeded
}
