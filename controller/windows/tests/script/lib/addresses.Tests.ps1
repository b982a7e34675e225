# HNS's answers go into configuration files.
It 'takes only addresses and subnets as such' {
    Assert-Equal @('10.0.0.1', '10.0.0.0/24') @('10.0.0.1', '10.0.0.0/24', '', '10.0.0', '1.1.1.1", "a' | Where-Object { Test-AddressText $_ })
}

It 'counts from the start of a subnet' {
    Assert-Equal '10.1.2.67' (Get-SubnetAddress '10.1.2.64/26' 3)
}

It 'finds only the whole address' {
    Assert-Equal @($true, $false) @((Test-HostAddress '192.0.2.11'), (Test-HostAddress '192.0.2.1'))
}
