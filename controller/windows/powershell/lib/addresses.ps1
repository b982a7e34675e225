# The host's IPv4 addresses, and arithmetic on subnets.

# The host's entry for this address, or null.
function Get-HostAddress([string] $Address) {
    return Get-NetIPAddress -AddressFamily IPv4 | Where-Object { $_.IPAddress -eq $Address } | Select-Object -First 1
}

function Test-HostAddress([string] $Address) {
    return [bool](Get-HostAddress $Address)
}

# Whether the text is an address or a subnet, and so safe to put into a configuration file.
function Test-AddressText([string] $Text) {
    return $Text -match '^[0-9]{1,3}(\.[0-9]{1,3}){3}(/[0-9]{1,2})?$'
}

# The subnet's own address is at offset 0. A node's subnet is large enough for the offsets that states name.
function Get-SubnetAddress([string] $Subnet, [int] $Offset) {
    $bytes = [Net.IPAddress]::Parse($Subnet.Split('/')[0]).GetAddressBytes()
    $bytes[3] += $Offset
    return $bytes -join '.'
}
