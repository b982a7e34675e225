# The programs whose files Defender does not scan.

function Get-OwnExclusion {
    return @((Get-MpPreference -ErrorAction SilentlyContinue).ExclusionProcess | Where-Object { $_ -like "$Root\*" })
}

# A policy may forbid exclusions, which only makes pulls slower. Every run then tries again, so only a change that has
# taken effect is logged.
function Sync-Exclusion([string[]] $Programs) {
    if ("$((Get-Service -Name WinDefend -ErrorAction SilentlyContinue).Status)" -ne 'Running') { return }
    $present = @(Get-OwnExclusion)
    $surplus = @($present | Where-Object { $_ -notin $Programs })
    $missing = @($Programs | Where-Object { $_ -and $_ -notin $present })
    if (-not $surplus -and -not $missing) { return }
    foreach ($path in $surplus) { Remove-MpPreference -ExclusionProcess $path -ErrorAction SilentlyContinue }
    foreach ($path in $missing) { Add-MpPreference -ExclusionProcess $path -ErrorAction SilentlyContinue }
    $now = @(Get-OwnExclusion)
    if ("$now" -ne "$present") { Write-Step "Defender's exclusions for winpool are now [$now]." }
}
