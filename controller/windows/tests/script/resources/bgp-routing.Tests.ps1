function Get-RemoteAccess { $Fake.RemoteAccess }
function Get-BgpRouter { if ($Fake.HasRouter) { 'a router' } else { throw 'BGP is not configured.' } }

It 'uninstalls the routing that it installed, with the router that Calico made' {
    New-TakenHost
    Enable-Routing (Read-Record)
    Assert-Call 'Install-RemoteAccess*', 'Start-Service RemoteAccess'
    $Fake.RemoteAccess, $Fake.HasRouter = @{ RoutingStatus = 'Installed' }, $true
    Disable-Routing
    Assert-Call 'Remove-BgpRouter*', 'Uninstall-RemoteAccess*'
    Assert-AtRest { Disable-Routing }
}

It 'leaves routing that was there, or that a VPN shares' {
    New-TakenHost
    foreach ($case in @{ Origin = 'Found' }, @{ Origin = 'Installed'; Vpn = 'Installed' }) {
        Set-Record @{ routing = $case.Origin }
        $Fake.RemoteAccess = @{ RoutingStatus = 'Installed'; VpnStatus = $case.Vpn }
        Disable-Routing
        Assert-Call @()
    }
}

It 'refuses a host that has a BGP router of its own' {
    New-TakenHost
    $Fake.RemoteAccess, $Fake.HasRouter = @{ RoutingStatus = 'Installed' }, $true
    Assert-Error { Enable-Routing (Read-Record) } '*Remove-BgpRouter.' JoinFailed
}
