# HNS's registry value DeviceLessNicDisabled. Except on Server 2022, a host loses a static address to the vSwitch without it.

$HnsKey = 'HKLM:\SYSTEM\CurrentControlSet\Services\hns\State'
$Server2022Build = '20348'

# reg.exe also makes the key, which HNS may not have made yet.
function Set-DevicelessNicValue([int] $Value) {
    Write-Step "Setting HNS's DeviceLessNicDisabled to $Value."
    Invoke-Native reg.exe 'add', $HnsKey.Replace(':', ''), '/v', 'DeviceLessNicDisabled', '/t', 'REG_DWORD', '/d', "$Value", '/f'
}

function Get-DevicelessNicValue {
    return (Get-ItemProperty -LiteralPath $HnsKey -ErrorAction SilentlyContinue).DeviceLessNicDisabled
}

function Disable-DevicelessNic([string] $Address) {
    if ((Get-CimInstance -ClassName Win32_OperatingSystem).BuildNumber -eq $Server2022Build) { return }
    $found = Get-DevicelessNicValue
    if ($found -eq 1 -or "$((Get-HostAddress $Address).PrefixOrigin)" -ne 'Manual') { return }
    $setting = @{ before = $null }
    if ($null -ne $found) { $setting.before = [int] $found }
    Update-Record { param([psobject] $Record) if (-not $Record.hnsSetting) { $Record.hnsSetting = $setting } }
    # HNS reads the value when it starts, and can hang if it is restarted alone. A node that has run has its vSwitch already.
    if (-not (Read-Record).committed) { Request-Restart }
    Set-DevicelessNicValue 1
}

function Restore-DevicelessNic {
    $setting = (Read-Record).hnsSetting
    if (-not $setting) { return }
    if ($null -ne $setting.before) {
        Set-DevicelessNicValue $setting.before
    } elseif ($null -ne (Get-DevicelessNicValue)) {
        Write-Step "Removing HNS's DeviceLessNicDisabled."
        Remove-ItemProperty -LiteralPath $HnsKey -Name DeviceLessNicDisabled
    }
}
