# The CAs in the machine's store Root. One that the host trusted already is not recorded, and so never removed.

function Test-TrustedCa([string] $Thumbprint) {
    $null = certutil.exe -store Root $Thumbprint
    return $LASTEXITCODE -eq 0
}

function Get-Thumbprint([string] $Pem) {
    $der = [Convert]::FromBase64String(($Pem -replace '-----[A-Z ]+-----'))
    return [Security.Cryptography.X509Certificates.X509Certificate2]::new($der).Thumbprint
}

function Add-TrustedCa([string] $Thumbprint, [string] $Pem) {
    Write-Step "Trusting the CA $Thumbprint."
    Update-Record {
        param([psobject] $Record)
        $Record.certificates = @($Record.certificates | Where-Object { $_ -ne $Thumbprint }) + $Thumbprint
    }
    Write-Text "$Root\config\new-ca.crt" $Pem
    Invoke-Native certutil.exe '-f', '-addstore', 'Root', "$Root\config\new-ca.crt"
}

function Remove-TrustedCa([string] $Thumbprint) {
    Write-Step "Removing the CA $Thumbprint."
    if (Test-TrustedCa $Thumbprint) { Invoke-Native certutil.exe '-delstore', 'Root', $Thumbprint }
    Update-Record {
        param([psobject] $Record)
        $Record.certificates = @($Record.certificates | Where-Object { $_ -ne $Thumbprint })
    }
}

function Sync-TrustedCa([string[]] $Pems) {
    $wanted = @{}
    foreach ($pem in $Pems) { $wanted[(Get-Thumbprint $pem)] = $pem }
    foreach ($thumbprint in (Read-Record).certificates) {
        if (-not $wanted.ContainsKey($thumbprint)) { Remove-TrustedCa $thumbprint }
    }
    foreach ($thumbprint in $wanted.Keys) {
        if (-not (Test-TrustedCa $thumbprint)) { Add-TrustedCa $thumbprint $wanted[$thumbprint] }
    }
}
