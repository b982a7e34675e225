# The host's clock.

# Seconds since 1970.
function Get-Epoch {
    return [DateTimeOffset]::UtcNow.ToUnixTimeSeconds()
}

# Milliseconds since 1970. The record identifies a boot by this number.
function Get-BootTime {
    $system = Get-CimInstance -ClassName Win32_OperatingSystem
    return ([DateTimeOffset] $system.LastBootUpTime).ToUnixTimeMilliseconds()
}
