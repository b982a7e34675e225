# The client certificates of OVN's hybrid overlay, which gets a new one every day and deletes none.

$KeptOverlayCertificates = 2

function Remove-OldOverlayCertificate {
    $dated = Get-Entry "$Root\pki" | Where-Object { $_.Name -match '^ovnkube-client-\d' }
    foreach ($file in $dated | Sort-Object -Property Name -Descending | Select-Object -Skip $KeptOverlayCertificates) {
        Write-Step "Deleting the old certificate $($file.Name)."
        Remove-Entry $file
    }
}
