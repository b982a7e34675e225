# The API server's URL in the node's kubeconfigs. The kubelet writes its own only once, with the URL of that day.

function Sync-KubeconfigServer([psobject] $Server) {
    foreach ($path in $Server.kubeconfigs | Where-Object { Test-Path -LiteralPath $_ }) {
        $text = Read-Text $path
        $presentUrl = [regex]::Match($text, 'https://[^\s"]+').Value
        if (-not $presentUrl -or $presentUrl -ceq $Server.url) { continue }
        Stop-Node
        Write-Step "Pointing $path at $($Server.url)."
        Write-Text $path $text.Replace($presentUrl, $Server.url)
    }
}
