# The host's membership of an Active Directory domain. winpool leaves only a domain that it has joined.

function Get-DomainCredential {
    $login = (Read-JoinSecret).domain
    if (-not $login) { return $null }
    return [pscredential]::new($login.username, (ConvertTo-SecureString -String $login.password -AsPlainText -Force))
}

# Without a credential that works, the host still leaves, and its computer account stays enabled.
function Exit-Domain {
    $computer = Get-CimInstance -ClassName Win32_ComputerSystem
    if ($computer.PartOfDomain -and $computer.Domain -eq (Read-Record).domain) {
        Write-Step "Leaving the domain $($computer.Domain)."
        Request-Restart
        try {
            Remove-Computer -UnjoinDomainCredential (Get-DomainCredential) -WorkgroupName 'WORKGROUP' -Force -WarningAction SilentlyContinue
        } catch {
            Write-StepFailure 'The computer account stays enabled' $_
            $result = Invoke-CimMethod -InputObject $computer -MethodName UnjoinDomainOrWorkgroup -Arguments @{ FUnjoinOptions = [uint32] 0 }
            if ($result.ReturnValue -ne 0) { throw "The host could not leave its domain: code $($result.ReturnValue)." }
        }
    }
    Update-Record { param([psobject] $Record) $Record.domain = $null }
}

function Sync-Domain([psobject] $Wanted) {
    $joined = (Read-Record).domain
    if ($joined -and $joined -ne $Wanted.name) {
        Exit-Domain
        return
    }
    if (-not $Wanted -or (Test-RestartRequested)) { return }
    $computer = Get-CimInstance -ClassName Win32_ComputerSystem
    if ($computer.PartOfDomain -and $computer.Domain -eq $Wanted.name) { return }
    if ($computer.PartOfDomain) { throw (New-HostError JoinFailed "The host is in the domain $($computer.Domain). Take it out first.") }
    Update-Record { param([psobject] $Record) $Record.domain = $Wanted.name }
    $optional = @{}
    if ($Wanted.ou) { $optional.OUPath = $Wanted.ou }
    Write-Step "Joining the domain $($Wanted.name)."
    try {
        Add-Computer -DomainName $Wanted.name -Credential (Get-DomainCredential) @optional -Force -WarningAction SilentlyContinue
    } catch {
        # The error ends the trial, since trying again at once could lock the account.
        throw (New-HostError JoinFailed "The host could not join the domain $($Wanted.name): $($_.Exception.Message)")
    }
    Request-Restart
}
