# The link ovnkube-client-current.pem leads to the newest.
It 'keeps the newest two, and every other file' {
    $kept = 'kubelet-client-2026-01-01.pem', 'ovnkube-client-2026-01-02.pem', 'ovnkube-client-2026-01-03.pem', 'ovnkube-client-current.pem'
    foreach ($name in $kept + 'ovnkube-client-2026-01-01.pem') { Write-File "$Root\pki\$name" '' }
    Remove-OldOverlayCertificate
    Assert-Equal $kept (Get-Entry "$Root\pki").Name
}
