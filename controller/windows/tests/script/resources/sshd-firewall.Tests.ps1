function Get-NetConnectionProfile { @{ NetworkCategory = 'DomainAuthenticated' } }
function Get-NetFirewallProfile { @{ Name = 'Domain'; Enabled = -not $Fake.IsFirewallOff } }
function Get-NetFirewallApplicationFilter { $Fake.Rule }
function Get-NetFirewallServiceFilter { $Fake.Rule }
function Get-NetFirewallPortFilter { $Fake.Rule }
function Get-NetFirewallAddressFilter { $Fake.Rule }
function Get-NetFirewallRule { if ('-Group' -notin $args) { $Fake.Rule } }
function Get-NetTCPConnection { @{ OwningProcess = 8; LocalAddress = '::'; LocalPort = 22 }, @{ OwningProcess = 8; LocalAddress = '::1'; LocalPort = 6010 } }

# The clients of port 22 on a host whose one rule differs so from one that admits a subnet.
function Get-ClientUnder([hashtable] $Difference) {
    $Fake.Rule = @{
        InstanceID = 'a'; Program = 'Any'; Service = 'Any'; Protocol = 'TCP'; LocalPort = @('22'); RemoteAddress = @('198.51.100.0/24')
        Enabled = $true; Direction = 'Inbound'; Action = 'Allow'; Profile = 'Domain, Private'
    }
    foreach ($field in $Difference.Keys) { $Fake.Rule[$field] = $Difference[$field] }
    "$(Get-SshdClient 22)"
}

It 'admits those whom a rule admits by port, range or program' {
    foreach ($same in @{}, @{ LocalPort = 'RPC', '20-30' }, @{ LocalPort = 'Any'; Program = 'C:\OpenSSH\sshd.exe' }) {
        Assert-Equal '198.51.100.0/24' (Get-ClientUnder $same)
    }
}

It 'admits nobody for a rule that does not let SSH in now, or that covers every profile already' {
    $differences = @{ Enabled = $false }, @{ Action = 'Block' }, @{ Profile = 'Public' }, @{ Profile = 'Any' }, @{ LocalPort = '220' },
    @{ Program = 'C:\app.exe' }, @{ Service = 'Winmgmt' }, @{ Package = 'S-1-15-2-1' }, @{ Owner = 'S-1-5-21' }, @{ Protocol = 'UDP' },
    @{ LocalPort = 'Any'; RemoteAddress = 'Any' }
    foreach ($other in $differences) { Assert-Equal '' (Get-ClientUnder $other) }
}

It 'admits everybody to the outside port if the firewall is off' {
    $Fake.IsFirewallOff = $true
    $Fake.Processes = @(@{ Name = 'sshd.exe'; ProcessId = 8 })
    Open-SshdPort
    Assert-Call 'New-NetFirewallRule winpool-sshd-TCP-22 22 Any'
}
