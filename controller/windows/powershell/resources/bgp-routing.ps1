# Routing between the host's interfaces, which Calico's BGP needs.

# The values of the record's `routing`: the host routed before winpool came, or winpool installed it.
$RoutingOrigin = @{ Found = 'Found'; Installed = 'Installed' }

function Test-BgpRouter {
    # Get-BgpRouter fails on a host that has no router.
    try { return [bool](Get-BgpRouter) } catch { return $false }
}

function Enable-Routing([psobject] $Snapshot) {
    $isInstalled = "$((Get-RemoteAccess).RoutingStatus)" -eq 'Installed'
    if (-not (Read-Record).routing) {
        if ($isInstalled -and -not $Snapshot.committed -and (Test-BgpRouter)) {
            throw (New-HostError JoinFailed 'The host has a BGP router, which Calico would replace. Remove it with Remove-BgpRouter.')
        }
        $origin = if ($isInstalled) { $RoutingOrigin.Found } else { $RoutingOrigin.Installed }
        Update-Record { param([psobject] $Record) $Record.routing = $origin }
    }
    if (-not $isInstalled) {
        Write-Step 'Installing routing.'
        $null = Install-RemoteAccess -VpnType RoutingOnly
    }
    Start-SystemService 'RemoteAccess'
}

function Disable-Routing {
    $origin = (Read-Record).routing
    if (-not $origin) { return }
    # Calico's pods make a BGP router, which would go on announcing the node's pods.
    if (Test-BgpRouter) {
        Write-Step 'Removing the BGP router.'
        $null = Remove-BgpRouter -Force
    }
    $status = Get-RemoteAccess
    # Routing can only be uninstalled along with every other kind of remote access.
    $hasOtherUse = 'Installed' -in "$($status.VpnStatus)", "$($status.VpnS2SStatus)", "$($status.DAStatus)"
    if ($origin -eq $RoutingOrigin.Installed -and "$($status.RoutingStatus)" -eq 'Installed' -and -not $hasOtherUse) {
        Write-Step 'Uninstalling routing.'
        $null = Uninstall-RemoteAccess -Force
    }
    Update-Record { param([psobject] $Record) $Record.routing = $null }
}
