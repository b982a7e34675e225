# The credentials that the controller sends with a change. All but cloud-node-manager's go when the change ends.

$BootstrapKubeconfigPath = "$Root\bootstrap-kubeconfig"
$CloudKubeconfigPath = "$Root\cloud-kubeconfig"
# The domain's login and the variables of users' scripts.
$SecretsPath = "$Root\secrets.json"

function Save-JoinSecret([psobject] $Request) {
    if ($Request.bootstrap) { Write-Text $BootstrapKubeconfigPath $Request.bootstrap }
    if ($Request.cloud) { Write-Text $CloudKubeconfigPath $Request.cloud }
    if ($Request.secrets) { Write-Text $SecretsPath (ConvertTo-Json -InputObject $Request.secrets -Depth 5) }
}

function Read-JoinSecret {
    if (-not (Test-Path -LiteralPath $SecretsPath)) { return $null }
    return Read-Json $SecretsPath
}

# The secret variables of one script, as NAME=VALUE.
function Get-ScriptVariable([string] $Name) {
    $scripts = (Read-JoinSecret).scripts
    if (-not $scripts) { return @() }
    return @($scripts.PSObject.Properties[$Name].Value | Where-Object { $_ })
}

# The values that the step log must not quote. No step can have used those of a damaged file.
function Get-JoinSecretValue {
    try { $secrets = Read-JoinSecret } catch { return @() }
    $values = @("$($secrets.domain.password)")
    foreach ($variable in $secrets.scripts.PSObject.Properties | ForEach-Object { $_.Value }) {
        $values += "$variable" -replace '^[^=]*='
    }
    return @($values | Where-Object { $_ })
}

function Remove-JoinSecret {
    foreach ($path in $BootstrapKubeconfigPath, $SecretsPath) {
        if (-not (Test-Path -LiteralPath $path)) { continue }
        Write-Step "Deleting $path."
        Remove-Tree $path
    }
}
