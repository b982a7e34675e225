# The firewall rules that keep SSH open. A domain, and the adapter that the pod network brings, can put the host on
# another firewall profile, where the administrator's rules no longer apply.

$SshdFirewallGroup = 'winpool-sshd'

function Get-SshdPort {
    $processIds = @(Get-CimInstance -ClassName Win32_Process -Filter "Name='sshd.exe'" | ForEach-Object { $_.ProcessId })
    if (-not $processIds) { return @() }
    $listeners = Get-NetTCPConnection -State Listen |
        Where-Object { $_.OwningProcess -in $processIds -and $_.LocalAddress -notin '127.0.0.1', '::1' }
    return @($listeners | ForEach-Object { "$($_.LocalPort)" } | Select-Object -Unique)
}

# Each of $Ports is a number, a range, or a keyword such as RPC.
function Test-PortInList([int] $Port, [string[]] $Ports) {
    foreach ($entry in $Ports) {
        if ($entry -eq "$Port") { return $true }
        if ($entry -match '^(\d+)-(\d+)$' -and $Port -ge [int] $Matches[1] -and $Port -le [int] $Matches[2]) { return $true }
    }
    return $false
}

# The firewall profiles of the networks that the host is on. The category DomainAuthenticated is the profile Domain.
function Get-CurrentProfile {
    return @(Get-NetConnectionProfile -ErrorAction SilentlyContinue | ForEach-Object { "$($_.NetworkCategory)" -replace 'Authenticated' })
}

# Whether the rule lets connections in now, and for every user.
function Test-ActiveAllowRule([psobject] $Rule, [string[]] $Profiles) {
    $allowsInbound = "$($Rule.Enabled)" -eq 'True' -and "$($Rule.Direction)" -eq 'Inbound' -and "$($Rule.Action)" -eq 'Allow'
    $coversProfile = "$($Rule.Profile)" -match ((@('Any') + $Profiles) -join '|')
    return $allowsInbound -and $coversProfile -and -not $Rule.Owner
}

# The profile and the remote addresses of each rule that lets SSH in now. The active store has those of group policy too.
function Get-SshdRule([int] $Port) {
    $store = @{ PolicyStore = 'ActiveStore' }
    $profiles = @(Get-CurrentProfile)
    $programOfRule = @{}
    foreach ($filter in Get-NetFirewallApplicationFilter @store) {
        if (-not $filter.Package) { $programOfRule[$filter.InstanceID] = $filter.Program }
    }
    $coveringService = @(Get-NetFirewallServiceFilter @store | Where-Object { $_.Service -in 'Any', 'sshd' } | ForEach-Object { $_.InstanceID })
    $found = @()
    foreach ($filter in Get-NetFirewallPortFilter @store) {
        if ($filter.Protocol -notin 'TCP', 'Any' -or $filter.InstanceID -notin $coveringService) { continue }
        $program = $programOfRule[$filter.InstanceID]
        $namesSshd = $program -like '*\sshd.exe'
        $namesPort = Test-PortInList $Port $filter.LocalPort
        if (-not $namesSshd -and $program -ne 'Any') { continue }
        if (-not $namesPort -and 'Any' -notin $filter.LocalPort) { continue }
        $rule = $filter | Get-NetFirewallRule @store
        if (-not (Test-ActiveAllowRule $rule $profiles)) { continue }
        $addresses = @(($rule | Get-NetFirewallAddressFilter @store).RemoteAddress)
        # A rule that names neither the program, the port nor an address is bound by something else, such as a store app.
        if ($namesSshd -or $namesPort -or 'Any' -notin $addresses) {
            $found += [pscustomobject] @{ Profile = "$($rule.Profile)"; Addresses = $addresses }
        }
    }
    return $found
}

# The remote addresses, in the firewall's notation, that may use SSH today and would be shut out on another profile.
function Get-SshdClient([int] $Port) {
    $current = @(Get-CurrentProfile)
    $disabled = Get-NetFirewallProfile -PolicyStore ActiveStore | Where-Object { $_.Name -in $current -and "$($_.Enabled)" -eq 'False' }
    if ($disabled) { return @('Any') }
    $addresses = @(Get-SshdRule $Port | Where-Object { $_.Profile -ne 'Any' } | ForEach-Object { $_.Addresses })
    if ('Any' -in $addresses) { return @('Any') }
    return @($addresses | Select-Object -Unique)
}

function Open-SshdPort {
    if (Get-OwnRuleName $SshdFirewallGroup) { return }
    foreach ($port in Get-SshdPort) {
        $addresses = @(Get-SshdClient $port)
        if (-not $addresses) { continue }
        $name = "$SshdFirewallGroup-TCP-$port"
        Write-Step "Adding the firewall rule $name for [$addresses]."
        $null = New-NetFirewallRule -Name $name -DisplayName $name -Group $SshdFirewallGroup -Direction Inbound `
            -Action Allow -Protocol TCP -LocalPort $port -RemoteAddress $addresses -Profile Any
    }
}

function Close-SshdPort {
    foreach ($name in Get-OwnRuleName $SshdFirewallGroup) { Remove-OwnRule $name }
}
