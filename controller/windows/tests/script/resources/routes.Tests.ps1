# A stored route would name an interface that may be another after a boot.
It 'adds a missing route until the next boot' {
    Sync-Route '198.51.100.1/32'
    Assert-Call 'New-NetRoute *198.51.100.1/32 -InterfaceIndex 6 -NextHop 192.0.2.1 -PolicyStore ActiveStore'
    $Fake.Routes += '198.51.100.1/32'
    Assert-AtRest { Sync-Route '198.51.100.1/32' }
}

It 'waits while the host has no default route' {
    $Fake.Routes = @()
    Assert-AtRest { Sync-Route '198.51.100.1/32' }
}
