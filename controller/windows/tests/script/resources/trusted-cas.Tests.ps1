$Key = [Security.Cryptography.ECDsa]::Create()
$Ca = [Security.Cryptography.X509Certificates.CertificateRequest]::new('CN=ca', $Key, 'SHA256').CreateSelfSigned('2026-01-01', '2036-01-01')

It 'removes a CA that it has added' {
    New-TakenHost
    Sync-TrustedCa $Ca.ExportCertificatePem()
    Assert-Call 'certutil.exe -f -addstore Root *'
    $Fake.Certificates = @($Ca.Thumbprint)
    Assert-AtRest { Sync-TrustedCa $Ca.ExportCertificatePem() }
    Sync-TrustedCa @()
    Assert-Call "certutil.exe -delstore Root $($Ca.Thumbprint)"
    Assert-Equal 0 (Read-Record).certificates.Count
}

It 'leaves a CA that the host trusted already' {
    New-TakenHost
    $Fake.Certificates = @($Ca.Thumbprint)
    Assert-AtRest { Sync-TrustedCa $Ca.ExportCertificatePem(); Sync-TrustedCa @() }
}
